//! Bodies built to defeat the screens: Redan, native and in Envoy, against native libmodsecurity.

use anyhow::{Context, Result};
use redan_differential::{Library, ModSecurity, Redan, Settings};

use super::Bench;
use super::bodies::{Bodies, CONTENTS, Content, LAYOUTS, Layout};
use super::runner::{Expect, InProcess, blocks_injection, finds_injection, through};
use crate::proxy::Proxy;
use crate::race::verdict;
use crate::race::{Series, figure, race};

const SIZES: [(&str, usize); 3] = [("10 KB", 10_000), ("100 KB", 100_000), ("1 MB", 1_000_000)];
/// Of distinct bodies, in each row.
const ROW_BYTES: usize = 20_000_000;

struct Sides {
    peer: ModSecurity,
    redan: Redan,
    envoy: Proxy,
    bodies: Bodies,
}

pub fn measure(bench: &Bench) -> Result<()> {
    let (settings, stage) = (Settings::blocking(1), bench.stage);
    let sides = Sides {
        peer: Library::get()?.load(&bench.crs.seclang(settings))?,
        redan: Redan::new(&bench.crs, settings)?,
        envoy: Proxy::redan(stage, stage.cores.on_proxy_core(), &bench.profiles(1))?,
        bodies: Bodies::new(&bench.crs)?,
    };
    println!(
        "### Hostile forms: paranoia 1, µs of CPU per KB, which is level where time is linear\n\n\
         | Body | libmodsecurity | Redan | Redan in Envoy | Times faster | Times faster in Envoy \
         | Never slower |\n\
         |---|--:|--:|--:|--:|--:|---|"
    );
    for (content_name, content) in CONTENTS {
        for (layout_name, layout) in LAYOUTS {
            for (size_name, bytes) in SIZES {
                let name = format!("{content_name}, {layout_name}, {size_name}");
                if bench.wants(&name) {
                    let cells = sides.row(bench, content, layout, bytes);
                    println!("| {name} | {} |", cells.context(name.clone())?);
                }
            }
        }
    }
    Ok(())
}

impl Sides {
    fn row(&self, bench: &Bench, content: Content, layout: Layout, bytes: usize) -> Result<String> {
        let attack = self.bodies.attack(content, layout, bytes);
        finds_injection(&self.peer, &attack).context("libmodsecurity")?;
        finds_injection(&self.redan, &attack).context("Redan")?;
        blocks_injection(&self.envoy, bench.origin, &attack)?;

        let (messages, requests): (Vec<_>, Vec<_>) = (1..=(ROW_BYTES / bytes) as u64)
            .map(|seed| self.bodies.request(content, layout, bytes, seed))
            .map(|request| (request.to_message(), request.to_bytes()))
            .unzip();
        let [peer, native, wasm] = race(
            bench.pace(),
            [
                &mut InProcess::new(&self.peer, &messages, Expect::Verdict),
                &mut InProcess::new(&self.redan, &messages, Expect::Verdict),
                &mut through(&self.envoy, bench.origin, &requests, Expect::Verdict)?,
            ],
        )?;
        let per_kb = |series: &Series| figure(series.median() * 1000.0 / bytes as f64);
        let ratios = [peer.over(&native), peer.over(&wasm)];
        Ok(format!(
            "{} | {} | {} | {} | {} | {}",
            per_kb(&peer),
            per_kb(&native),
            per_kb(&wasm),
            ratios[0],
            ratios[1],
            verdict(ratios.iter().all(|ratio| ratio.median() >= 1.0)),
        ))
    }
}
