//! The targets for the files that users give to the control plane.

pub mod config_toml;
pub mod har;
pub mod logs;
pub mod test_yaml;

use std::ops::ControlFlow;

use redan_config::Diagnostic;
use redan_offline::recording::{Record, cut};

/// A message may quote the input, which must not steer a terminal.
fn check_diagnostic(diagnostic: &Diagnostic) {
    let text = diagnostic.to_string();
    assert!(
        !text.contains(|c: char| c.is_control() && c != '\n'),
        "{text:?}"
    );
}

/// Whether the recording holds a request or an audit record. Places must rise, so that a message
/// names the right line.
fn read_recording(input: &[u8]) -> bool {
    let (mut last, mut has_record) = (0, false);
    cut("fuzz", input, &mut |place, piece| {
        assert!(std::mem::replace(&mut last, place.number) < place.number);
        has_record |= matches!(piece.parse(), Ok(Record::Request(_) | Record::Event(_)));
        ControlFlow::Continue(())
    });
    has_record
}
