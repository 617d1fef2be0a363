//! `redan replay`: what a policy would do to recorded traffic, and what changes from another.
//!
//! The workers reduce each request to an `outcome`, `report` adds those up, and `text` and `html`
//! show the result.

mod html;
mod outcome;
mod report;
mod scores;
mod text;

use std::path::PathBuf;

use crate::recording::{self, Record};
use crate::simulator::{GatewayModel, Simulator};
use outcome::Outcome;

pub use report::Report;

pub fn run(
    policy: &GatewayModel,
    against: Option<&GatewayModel>,
    files: &[PathBuf],
) -> anyhow::Result<Report> {
    let judges = || {
        anyhow::Ok((
            Simulator::new(policy)?,
            against.map(Simulator::new).transpose()?,
        ))
    };
    let mut workers = recording::workers(judges)?;
    let mut report = Report::new(policy, against);
    let unreadable = recording::for_each(
        files,
        &mut workers,
        |(new, old), record| match record {
            Record::Request(request) => Ok(Outcome::of(request, new, old.as_ref())),
            Record::Event(_) => {
                Err("audit records, which hold no request (`redan tune` reads them)")
            }
            Record::Other(what) => Err(what),
        },
        |place, outcome| match outcome {
            Ok(outcome) => report.add(place, outcome, policy),
            Err(what) => report.skipped.add(what),
        },
    )?;
    report.unreadable = unreadable;
    Ok(report)
}
