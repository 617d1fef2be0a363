//! Turns measurements into a Markdown table.

use crate::plan::Cell;

pub struct Measured {
    pub cell: &'static Cell,
    /// Microseconds of CPU per request, one figure for each round.
    pub runs: Vec<f64>,
    pub resident_kib: u64,
}

pub fn table(results: &[Measured]) -> String {
    let mut table = String::from(
        "| Workload | Set-up | µs of CPU per request | Range | Ratio | Target | RSS |\n\
         |---|---|--:|--:|--:|---|--:|\n",
    );
    for result in results {
        let Measured {
            cell,
            runs,
            resident_kib,
        } = result;
        let (ratio, target) = comparison(result, results).unwrap_or_default();
        table += &format!(
            "| {} | {} | {:.1} | {:.1}–{:.1} | {ratio} | {target} | {} MiB |\n",
            cell.workload.name,
            cell.setup.name,
            median(runs),
            runs.iter().copied().fold(f64::INFINITY, f64::min),
            runs.iter().copied().fold(0.0, f64::max),
            resident_kib / 1024,
        );
    }
    table
}

fn comparison(result: &Measured, results: &[Measured]) -> Option<(String, String)> {
    let target = result.cell.target.as_ref()?;
    let baseline = results
        .iter()
        .find(|other| other.cell.is_baseline_of(result.cell))?;
    let ratio = median(&result.runs) / median(&baseline.runs);
    let verdict = verdict(ratio <= target.at_most);
    Some((
        format!("{ratio:.2} × {}", target.baseline.name),
        format!("at most {}: {verdict}", target.at_most),
    ))
}

pub fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "**missed**" }
}

pub fn median(runs: &[f64]) -> f64 {
    let mut sorted = runs.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan;

    fn get_table(plain: &[f64], balanced: &[f64]) -> String {
        let cells = plan::select(&["get/balanced".into()]).unwrap();
        let results: Vec<_> = (cells.into_iter().zip([plain, balanced]))
            .map(|(cell, runs)| Measured {
                cell,
                runs: runs.to_vec(),
                resident_kib: 0,
            })
            .collect();
        table(&results)
    }

    #[test]
    fn medians_are_compared_so_an_outlier_does_not_count() {
        let table = get_table(&[100.0, 900.0, 90.0], &[115.0, 105.0]);
        assert!(
            table.contains("1.10 × plain") && table.contains(": met"),
            "{table}"
        );
    }

    #[test]
    fn a_missed_target_is_marked() {
        assert!(get_table(&[100.0], &[300.0]).contains("**missed**"));
    }
}
