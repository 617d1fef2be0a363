//! Generated requests through two evaluators that must agree.
//!
//! `REDAN_CASES=20000` runs more of them than usual. A case's seed is its number.

mod case;
mod explanations;
mod language;
mod libmodsecurity;
mod plans;
mod values;

use std::env;

use redan_prerequisites::need;

fn case_count(usual: u64) -> u64 {
    env::var("REDAN_CASES").map_or(usual, |text| text.parse().expect("REDAN_CASES is a number"))
}
