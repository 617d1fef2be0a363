//! The manual's command lines against the real parser. `tests/e2e/manual` runs those that it can.

#[allow(dead_code)]
#[path = "../../../tests/e2e/manual/pages.rs"]
mod pages;

use clap::{CommandFactory, Parser};

use super::Cli;

#[test]
fn every_command_line_in_the_manual_parses() {
    Cli::command().debug_assert();
    let mut count = 0;
    for block in pages::blocks("sh") {
        for args in block.calls("redan") {
            count += 1;
            if let Err(error) = Cli::try_parse_from([&["redan".to_owned()], &args[..]].concat()) {
                panic!("{}: {args:?}: {error}", block.place);
            }
        }
    }
    assert!(count >= 30, "only {count} were found");
}
