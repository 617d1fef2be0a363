//! Whether memory is flat.

use redan_harness::{is_native, memory};

const WARN_ABOVE: f64 = 0.10;
const FAIL_ABOVE: f64 = 0.20;
/// The share of the samples that is not judged, since caches and automata fill at first.
const WARM_UP: f64 = 0.25;

/// Evenly spaced samples.
#[derive(Default)]
pub struct Trend([Vec<f64>; 3]);

impl Trend {
    pub fn sample(&mut self, envoy: u32, control_plane: u32) {
        let wasm = memory::wasm(envoy).unwrap().iter().sum();
        let sizes = [
            memory::resident(envoy).unwrap(),
            wasm,
            memory::resident(control_plane).unwrap(),
        ];
        for (series, bytes) in self.0.iter_mut().zip(sizes) {
            series.push(bytes as f64 / f64::from(1 << 20));
        }
    }

    /// Prints each line of best fit, and fails if one rises too much.
    pub fn assert_flat(&self) {
        let names = ["Envoy's RSS", "Wasm memory", "The control plane's RSS"];
        let mut steepest = 0.0_f64;
        for (name, series) in names.iter().zip(&self.0) {
            if is_native() && *name == names[1] {
                continue;
            }
            let [start, end] = fit(&series[(series.len() as f64 * WARM_UP) as usize..]);
            assert!(start > 0.0, "{name} was not found");
            let growth = end / start - 1.0;
            let warning = if growth > WARN_ABOVE { "  WARNING" } else { "" };
            let peak = series.iter().copied().fold(0.0, f64::max);
            println!(
                "{name}: {start:.1} to {end:.1} MiB after warm-up, {:+.1}%; at most {peak:.1}{warning}",
                growth * 100.0
            );
            steepest = steepest.max(growth);
        }
        assert!(steepest <= FAIL_ABOVE, "memory grows: {:.1?}", self.0);
    }
}

/// The least-squares line, at the first sample and at the last.
fn fit(samples: &[f64]) -> [f64; 2] {
    let middle = (samples.len() - 1) as f64 / 2.0;
    let mean = samples.iter().sum::<f64>() / samples.len() as f64;
    let offsets = || (0..samples.len()).map(|index| index as f64 - middle);
    let rise: f64 = offsets().zip(samples).map(|(x, y)| x * (y - mean)).sum();
    let slope = rise / offsets().map(|x| x * x).sum::<f64>();
    [mean - slope * middle, mean + slope * middle]
}

#[test]
fn a_leak_fails_but_warm_up_and_one_spike_do_not() {
    let is_flat = |size: fn(u32) -> u32| {
        let series = Vec::from_iter((0..100).map(size).map(f64::from));
        let trend = Trend([(); 3].map(|()| series.clone()));
        std::panic::catch_unwind(|| trend.assert_flat()).is_ok()
    };
    assert!(is_flat(|at| 100 + 10 * at.min(25)));
    assert!(is_flat(|at| if at == 99 { 200 } else { 100 }));
    assert!(!is_flat(|at| 300 + at));
}
