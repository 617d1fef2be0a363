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
use std::io::{Write, stderr};

/// What a test needs, or `None` if it is to be skipped. CI sets `REDAN_REQUIRE_PEERS`.
fn needed<T>(found: anyhow::Result<T>) -> Option<T> {
    found
        .inspect_err(|cause| {
            assert!(env::var_os("REDAN_REQUIRE_PEERS").is_none(), "{cause:#}");
            // Not `eprintln!`, which the test runner hides for a test that passes.
            let _ = writeln!(stderr(), "skipped: {cause:#}");
        })
        .ok()
}

fn case_count(usual: u64) -> u64 {
    env::var("REDAN_CASES").map_or(usual, |text| text.parse().expect("REDAN_CASES is a number"))
}
