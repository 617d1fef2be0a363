//! `[compression]`, and `compress` on a route.

use std::collections::BTreeSet;

use crate::diagnostic::{Fault, at};
use crate::{Route, schema};

pub use crate::schema::edge::Algorithm;

pub const ALGORITHMS: [Algorithm; 3] = [Algorithm::Zstd, Algorithm::Brotli, Algorithm::Gzip];

const DEFAULT_TYPES: [&str; 22] = [
    "application/atom+xml",
    "application/graphql-response+json",
    "application/javascript",
    "application/json",
    "application/ld+json",
    "application/manifest+json",
    "application/problem+json",
    "application/rss+xml",
    "application/vnd.api+json",
    "application/wasm",
    "application/xhtml+xml",
    "application/xml",
    "font/otf",
    "font/ttf",
    "image/svg+xml",
    "text/css",
    "text/csv",
    "text/html",
    "text/javascript",
    "text/markdown",
    "text/plain",
    "text/xml",
];

pub struct Compression {
    pub algorithms: Vec<Algorithm>,
    pub min_bytes: u32,
    pub content_types: BTreeSet<String>,
    routes: BTreeSet<String>,
}

impl Compression {
    pub fn is_used(&self) -> bool {
        !self.routes.is_empty()
    }

    pub fn is_on(&self, route: &Route) -> bool {
        self.routes.contains(&route.name)
    }
}

pub(super) fn validate(
    file: &schema::File,
    routes: &[Route],
    warnings: &mut Vec<Fault>,
) -> Result<Compression, Fault> {
    let defaults = schema::edge::Compression::default();
    let table = file.compression.as_ref().unwrap_or(&defaults);
    let algorithms = table.algorithms.clone().unwrap_or(ALGORITHMS.into());
    if algorithms.is_empty() {
        return Err(
            Fault::new(at!["compression", "algorithms"], "`algorithms` is empty")
                .help("remove [compression] to switch it off"),
        );
    }
    // A static site has its files compressed already, and names each form by its own ETag.
    let is_static = |written: &schema::Route| written.root.is_some();
    let mut compressed = BTreeSet::new();
    for route in routes {
        let (index, written) = (route.index, &file.route[route.index]);
        if is_static(written) && written.compress.is_some() {
            let message = "`compress` has no effect on a static route, which has its files compressed already";
            warnings.push(Fault::new(at!["route", index, "compress"], message));
        }
        if !is_static(written) && written.compress.unwrap_or(file.compression.is_some()) {
            compressed.insert(route.name.clone());
        }
    }
    Ok(Compression {
        algorithms,
        min_bytes: table.min_bytes.unwrap_or(256),
        content_types: content_types(table.content_types.as_deref())?,
        routes: compressed,
    })
}

fn content_types(written: Option<&[String]>) -> Result<BTreeSet<String>, Fault> {
    let default = ["default".to_owned()];
    let mut types = BTreeSet::new();
    for (index, name) in written.unwrap_or(&default).iter().enumerate() {
        let name = name.trim().to_ascii_lowercase();
        let fault = |message| Fault::new(at!["compression", "content_types", index], message);
        let is_token = |part: &str| !part.contains('*') && part.parse::<http::HeaderName>().is_ok();
        match name.split_once('/') {
            None if name == "default" => types.extend(DEFAULT_TYPES.map(str::to_owned)),
            Some(("text", "event-stream")) => {
                return Err(fault("the compressor would hold events back".to_owned()));
            }
            Some((kind, subtype)) if is_token(kind) && is_token(subtype) => types.extend([name]),
            _ => {
                return Err(fault(format!("`{name}` is not a media type"))
                    .help("write it like \"text/html\", with no wildcard or parameter"));
            }
        }
    }
    if types.is_empty() {
        return Err(Fault::new(
            at!["compression", "content_types"],
            "`content_types` is empty",
        ));
    }
    Ok(types)
}
