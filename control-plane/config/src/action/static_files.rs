//! The keys of a route with `mode = "static"`.

use crate::diagnostic::{Fault, at};
use crate::protection::{InheritedKeys, Key};
use crate::schema::{self, RouteMode};

/// Refuses what a static route cannot have, and what only it can.
pub fn check_keys(index: usize, written: &schema::Route) -> Result<(), Fault> {
    let is_static = matches!(written.mode, RouteMode::Static);
    let refuse = |key: &str, message: &str, help: &str| {
        Err(Fault::new(at!["route", index, key], message).help(help))
    };
    let add_mode = "add `mode = \"static\"` to serve a folder";
    match (is_static, &written.upstream, &written.root) {
        (true, Some(_), _) => refuse(
            "upstream",
            "a static route has no upstream",
            "remove it, or write `mode = \"static_cache\"` to cache an upstream's files",
        ),
        (true, ..) if written.cache_profile.is_some() => refuse(
            "cache_profile",
            "a static route has no cache profile",
            "remove it: the site is in memory already",
        ),
        (true, None, None) => refuse(
            "mode",
            "a static route needs a `root`",
            "name the folder to serve, as in `root = \"public\"`",
        ),
        (false, _, Some(_)) => refuse("root", "only a static route has a `root`", add_mode),
        (false, ..) if written.spa => refuse("spa", "only a static route has `spa`", add_mode),
        (true, ..)
            if written
                .response_headers
                .as_ref()
                .is_some_and(|e| !e.remove.is_empty()) =>
        {
            refuse(
                "response_headers",
                "a static route's headers cannot be removed",
                "to do without a security header, set it to \"\" in [security_headers]",
            )
        }
        _ => Ok(()),
    }
}

/// A name for a site that not everyone may see. The site reaches Envoy before its route and the
/// route's gates do, and under this name no earlier route finds it.
pub fn private_name(
    file: &schema::File,
    written: &schema::Route,
    sources: &InheritedKeys,
    route: &str,
) -> Option<String> {
    let server = &file.server;
    let is_private = (Key::ALL.iter())
        .any(|key| key.is_gate() && sources.value(file, *key).is_some())
        || [&server.allow, &server.deny, &server.deny_tags]
            .iter()
            .any(|list| list.is_some());
    let root = written.root.as_ref().filter(|_| is_private)?;
    Some(format!("{route} {}", root.display()))
}
