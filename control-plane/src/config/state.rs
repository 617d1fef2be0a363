//! The state folder.

use std::path::{Path, PathBuf};

use super::diagnostic::Fault;
use super::schema;

pub(super) fn folder(_file: &schema::File, base: &Path) -> Result<PathBuf, Fault> {
    Ok(base.to_owned())
}
