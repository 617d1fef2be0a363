//! What a gateway does for all routes, and the route keys that make exceptions.

pub mod compression;
pub mod limits;
pub mod methods;
pub mod security_headers;
pub mod telemetry;
#[cfg(test)]
mod tests;

use std::path::Path;

use crate::diagnostic::{Fault, at};
use crate::{Inputs, Route, schema};

/// What a gateway does for every route: limits, security headers, compression and telemetry.
pub struct Edge {
    pub limits: limits::Limits,
    pub methods: methods::Allowed,
    pub security_headers: security_headers::SecurityHeaders,
    pub compression: compression::Compression,
    pub access_log: Option<telemetry::AccessLog>,
    pub tracing: Option<telemetry::Tracing>,
}

pub(super) fn validate(
    file: &schema::File,
    routes: &[Route],
    folder: &Path,
    inputs: &mut Inputs,
    warnings: &mut Vec<Fault>,
) -> Result<Edge, Fault> {
    if !file.is_gateway() {
        refuse_without_listeners(file)?;
    }
    Ok(Edge {
        limits: limits::validate(&file.limits)?,
        methods: methods::validate(file, routes)?,
        security_headers: security_headers::validate(file, routes, warnings)?,
        compression: compression::validate(file, routes, warnings)?,
        access_log: telemetry::access_log(file, folder, warnings)?,
        tracing: telemetry::tracing(file, folder, inputs)?,
    })
}

fn refuse_without_listeners(file: &schema::File) -> Result<(), Fault> {
    let tables = [
        ("limits", file.limits != Default::default()),
        (
            "security_headers",
            file.security_headers != Default::default(),
        ),
        ("compression", file.compression.is_some()),
        ("access_log", file.access_log.is_some()),
        ("tracing", file.tracing.is_some()),
    ];
    let tables = tables.map(|(name, is_set)| is_set.then(|| (name, at![name])));
    let keys = file.route.iter().enumerate().flat_map(|(index, route)| {
        let keys = [
            ("methods", route.methods.is_some()),
            ("csp", route.csp.is_some()),
            ("compress", route.compress.is_some()),
        ];
        keys.map(|(name, is_set)| is_set.then(|| (name, at!["route", index, name])))
    });
    match tables.into_iter().chain(keys).flatten().next() {
        None => Ok(()),
        Some((name, place)) => Err(Fault::new(place, format!("`{name}` needs listeners"))
            .help("a file without [server] only gives WAF and cache policies to your own proxy")),
    }
}
