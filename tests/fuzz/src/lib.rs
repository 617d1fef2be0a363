//! Each module is one fuzz target. Its `check` panics on an input that breaks a promise, and says
//! whether the input got as far as the code under test. Its `seeds` are where the fuzzer starts.

mod input;
mod samples;
mod shared;
mod waf;

use std::path::Path;
use std::{env, fs};

pub struct Target {
    pub name: &'static str,
    pub check: fn(&[u8]) -> bool,
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub mod bodies;
pub mod bundles;
pub mod cache_headers;
pub mod detectors;
pub mod filter_json;
pub mod patterns;
pub mod rule_set;
pub mod seclang;
pub mod stored_entries;
pub mod transformations;

macro_rules! targets {
    ($($name:ident),*) => {
        [$(Target { name: stringify!($name), check: $name::check, seeds: $name::seeds }),*]
    };
}

pub const TARGETS: &[Target] = &targets![
    seclang,
    patterns,
    rule_set,
    bundles,
    bodies,
    transformations,
    detectors,
    cache_headers,
    stored_entries,
    filter_json
];

/// Makes a libFuzzer program of a module.
#[macro_export]
macro_rules! target {
    ($name:ident) => {
        libfuzzer_sys::fuzz_target!(init: $crate::sow($crate::$name::seeds), |input: &[u8]| {
            $crate::$name::check(input);
        });
    };
}

/// Writes the seeds into the folder `REDAN_FUZZ_CORPUS`. Some are bundles, which only this build of
/// the engine can make.
pub fn sow(seeds: fn() -> Vec<Vec<u8>>) {
    if let Some(folder) = env::var_os("REDAN_FUZZ_CORPUS") {
        for (number, seed) in seeds().iter().enumerate() {
            fs::write(Path::new(&folder).join(format!("seed-{number}")), seed).unwrap();
        }
    }
}
