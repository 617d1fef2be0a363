//! Each module is one fuzz target. Its `check` panics on an input that breaks a promise, and says
//! whether the input got as far as the code under test. Its `seeds` are where the fuzzer starts.

mod input;
mod samples;
mod shared;
mod waf;

use std::path::Path;
use std::{env, fs};

use readers::{config_toml, har, logs, test_yaml};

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
mod readers;
pub mod rule_set;
pub mod seclang;
pub mod stored_entries;
pub mod transformations;

macro_rules! targets {
    ($($name:ident),*) => {
        [$(Target { name: stringify!($name), check: $name::check, seeds: $name::seeds }),*]
    };
}

/// What runs in Envoy.
pub const FILTERS: &[Target] = &targets![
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

/// What the control plane reads. A program of its own, since libFuzzer slows with the code in it.
pub const READERS: &[Target] = &targets![config_toml, test_yaml, har, logs];

/// Makes a libFuzzer program of some targets.
#[macro_export]
macro_rules! program {
    ($targets:expr) => {
        static CHOSEN: std::sync::LazyLock<&$crate::Target> =
            std::sync::LazyLock::new(|| $crate::choose($targets));

        libfuzzer_sys::fuzz_target!(init: { _ = *CHOSEN; }, |input: &[u8]| {
            (CHOSEN.check)(input);
        });
    };
}

/// The target that `REDAN_FUZZ_TARGET` names. Without that, prints their names and exits.
///
/// Writes its seeds into the folder `REDAN_FUZZ_CORPUS`. Some are bundles, which only this build of
/// the engine can make.
pub fn choose(targets: &'static [Target]) -> &'static Target {
    let Ok(name) = env::var("REDAN_FUZZ_TARGET") else {
        targets
            .iter()
            .for_each(|target| println!("{}", target.name));
        std::process::exit(0);
    };
    let target = targets.iter().find(|target| target.name == name);
    let target = target.expect("this program has no such target");
    if let Some(folder) = env::var_os("REDAN_FUZZ_CORPUS") {
        for (number, seed) in (target.seeds)().iter().enumerate() {
            fs::write(Path::new(&folder).join(format!("seed-{number}")), seed).unwrap();
        }
    }
    target
}
