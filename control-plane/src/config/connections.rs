//! Limits on connections.

use super::diagnostic::Fault;
use super::schema;

pub struct Connections {}

pub(super) fn validate(
    _file: &schema::File,
    _server: &super::Server,
    _warnings: &mut Vec<Fault>,
) -> Result<Connections, Fault> {
    Ok(Connections {})
}
