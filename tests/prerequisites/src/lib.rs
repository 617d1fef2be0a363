//! What a test needs from the machine, and the one way to skip it. Depends on nothing.
//!
//! A skipped test says so, although it passes. With `REDAN_REQUIRE_PEERS` set, as in CI, it fails.

use std::env;
use std::fmt::Display;
use std::io::{Write, stderr};
use std::path::PathBuf;
use std::process::Command;

/// What was found, or `None` if the test is to return at once.
#[track_caller]
pub fn need<T>(found: Result<T, impl Display>) -> Option<T> {
    if let Err(cause) = &found {
        assert!(env::var_os("REDAN_REQUIRE_PEERS").is_none(), "{cause:#}");
        // Not `eprintln!`, which the test runner hides for a test that passes.
        let test = std::thread::current();
        _ = writeln!(
            stderr(),
            "skipped {}: {cause:#}",
            test.name().unwrap_or("a test")
        );
    }
    found.ok()
}

/// The file or folder that an environment variable names.
#[track_caller]
pub fn path_in(variable: &str) -> Option<PathBuf> {
    let path = env::var_os(variable).map(PathBuf::from);
    need(path.ok_or(format!("{variable} is not set")))
}

/// Whether the program is installed. `flag` makes it end at once.
#[track_caller]
pub fn has_program(program: &str, flag: &str) -> bool {
    let output = Command::new(program).arg(flag).output();
    need(output.map_err(|_| format!("{program} is not installed"))).is_some()
}
