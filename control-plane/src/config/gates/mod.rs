//! Who may use a route, and how often.

use std::path::Path;

use super::diagnostic::Fault;
use super::{Inputs, schema};

pub struct Gates {}

/// `routes` are in the order of `file.route`.
pub(super) fn validate(
    _file: &schema::File,
    _folder: &Path,
    _inputs: &mut Inputs,
    _warnings: &mut Vec<Fault>,
    _server: &super::Server,
    _routes: &[super::Route],
) -> Result<Gates, Fault> {
    Ok(Gates {})
}
