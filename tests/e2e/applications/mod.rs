//! From a first policy to one that blocks: rule sets by name, presets, error pages, events and `tune`.

mod crs;
mod events;
mod model;
mod pages;
mod proxying;
mod recordings;

use std::process::{Command, Output};

/// Needs no origin, for tests that send nothing. Keys that are appended belong to the profile.
const OFFLINE: &str = "[upstreams]\napp = '127.0.0.1:9'\n\
                       [[route]]\nupstream = 'app'\nwaf_profile = 'p'\n[waf_profile.p]\n";

/// Standard output, then standard error.
fn printed(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}

#[track_caller]
fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", printed(&output));
    printed(&output)
}

#[track_caller]
fn fail(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{}", printed(&output));
    printed(&output)
}
