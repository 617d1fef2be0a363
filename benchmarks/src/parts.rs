//! Runs the parts of a suite.

use std::fmt::Debug;
use std::time::Instant;

use anyhow::{Context, Result};
use clap::ValueEnum;

/// Measures the chosen parts, or all if none is chosen.
pub fn run<Part: ValueEnum + Copy + Debug + PartialEq>(
    chosen: &[Part],
    measure: impl Fn(Part) -> Result<()>,
) -> Result<()> {
    let is_chosen = |part: &&Part| chosen.is_empty() || chosen.contains(part);
    for &part in Part::value_variants().iter().filter(is_chosen) {
        let start = Instant::now();
        measure(part).with_context(|| format!("{part:?}"))?;
        println!();
        eprintln!("{part:?} took {} s", start.elapsed().as_secs());
    }
    Ok(())
}
