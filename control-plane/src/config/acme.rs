//! `[acme]`.

use std::path::Path;

use super::diagnostic::Fault;
use super::{Inputs, schema};

pub struct Acme {}

pub(super) fn validate(
    _file: &schema::File,
    _folder: &Path,
    _inputs: &mut Inputs,
    _warnings: &mut Vec<Fault>,
) -> Result<Option<Acme>, Fault> {
    Ok(None)
}
