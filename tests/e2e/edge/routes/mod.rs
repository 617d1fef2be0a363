//! What routes do with requests: rewrites, redirects, header edits, splits and timeouts.

mod actions;
mod cache;
mod faults;
mod generated;
mod streams;
mod trees;

use redan_harness::http::HeaderMap;

/// A route to the upstream `app`.
fn route(path: &str, keys: &str) -> String {
    format!("[[route]]\npath = '{path}'\nupstream = 'app'\n{keys}\n")
}

/// A header's values, whether on one line or on several.
fn values(headers: &HeaderMap, name: &str) -> String {
    let lines = headers.get_all(name).iter();
    let lines = lines.map(|value| String::from_utf8_lossy(value.as_bytes()));
    Vec::from_iter(lines).join(",")
}
