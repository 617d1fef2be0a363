//! `redan learn`: a model of what a profile's good requests look like.

mod counts;
mod estimate;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use anyhow::ensure;
use redan_config::text::{counted, number, visible};
use serde::Serialize;

use crate::Verdict;
use crate::recording::{self, MissingPart, Record, Unreadable};
use crate::simulator::{GatewayModel, Retain, Simulator};
use counts::Counts;

/// With fewer, much of a site is new to its model.
const FEW_REQUESTS: u64 = 1000;

/// What `redan learn` prints, as text or as JSON.
#[derive(Default, Serialize)]
pub struct Learned {
    /// The text of the file.
    #[serde(skip)]
    pub model: String,
    pub requests: u64,
    pub shapes: usize,
    /// Those that the profile would block.
    pub left_out: u64,
    /// Those of other profiles, and records that are no requests.
    pub passed_over: u64,
    pub lacking: BTreeMap<MissingPart, u64>,
    pub unreadable: Unreadable,
}

pub fn run(gateway: &GatewayModel, profile: &str, files: &[PathBuf]) -> anyhow::Result<Learned> {
    ensure!(
        gateway.has_profile(profile),
        "no route of this file has the profile `{}`",
        visible(profile)
    );
    let mut workers = recording::workers(|| Simulator::observing(gateway, profile))?;
    let (mut learned, mut counts) = (Learned::default(), Counts::default());
    let unreadable = recording::for_each(
        files,
        &mut workers,
        |simulator, record| {
            let Record::Request(request) = record else {
                return None;
            };
            let evaluation = simulator.rule(&request, Retain::Evidence);
            (evaluation.profile() == Some(profile)).then_some(())?;
            let exchange = evaluation.exchange.as_ref()?;
            let is_good = matches!(evaluation.verdict(), Verdict::Pass | Verdict::Challenge);
            Some(is_good.then(|| (counts::merged(exchange.observed()), request.gaps)))
        },
        |_, seen| match seen {
            None => learned.passed_over += 1,
            Some(None) => learned.left_out += 1,
            Some(Some((fields, gaps))) => {
                learned.requests += 1;
                counts.add(&fields);
                for gap in gaps {
                    *learned.lacking.entry(gap).or_default() += 1;
                }
            }
        },
    )?;
    let model = estimate::model(&counts);
    Ok(Learned {
        model: redan_compiler::model::write(&model),
        shapes: model.shapes().len(),
        unreadable,
        ..learned
    })
}

impl fmt::Display for Learned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shapes = counted(self.shapes as u64, "shape");
        writeln!(
            f,
            "Learned {shapes} from {}.",
            counted(self.requests, "request")
        )?;
        for (count, what) in [
            (self.left_out, "Left out, as the profile would block them"),
            (self.passed_over, "Not requests of this profile"),
            (self.unreadable.count, "Unreadable"),
        ] {
            if count > 0 {
                writeln!(f, "{what}: {}", number(count))?;
            }
        }
        (self.unreadable.lines()).try_for_each(|line| writeln!(f, "  {line}"))?;
        for (gap, count) in &self.lacking {
            writeln!(f, "{} lacked {}.", counted(*count, "request"), gap.what())?;
        }
        if self.requests < FEW_REQUESTS {
            writeln!(
                f,
                "That is few, so expect high scores for pages and forms that were not recorded."
            )?;
        }
        Ok(())
    }
}
