//! `[security_headers]`, and `csp` on a route.

use std::collections::BTreeMap;

use redan_compiler::Step;

use crate::diagnostic::{Fault, at};
use crate::{Route, schema};

const TABLE: &str = "security_headers";
const YEAR_SECS: u32 = 365 * 24 * 3600;
/// Envoy's limit for a header that a route adds, with room to escape it.
const MAX_VALUE_BYTES: usize = 8 << 10;

pub struct SecurityHeaders {
    /// Names and values, for responses that lack them.
    pub defaults: Vec<(&'static str, String)>,
    csp_by_route: BTreeMap<String, String>,
    pub keep_server: bool,
}

impl SecurityHeaders {
    pub fn csp(&self, route: &Route) -> Option<&str> {
        self.csp_by_route.get(&route.name).map(String::as_str)
    }
}

pub(super) fn validate(
    file: &schema::File,
    routes: &[Route],
    warnings: &mut Vec<Fault>,
) -> Result<SecurityHeaders, Fault> {
    let table = &file.security_headers;
    let mut defaults = Vec::from_iter(hsts(file, warnings)?);
    for (name, key, written, default) in [
        (
            "x-content-type-options",
            "content_type_options",
            &table.content_type_options,
            "nosniff",
        ),
        (
            "x-frame-options",
            "frame_options",
            &table.frame_options,
            "SAMEORIGIN",
        ),
        (
            "referrer-policy",
            "referrer_policy",
            &table.referrer_policy,
            "strict-origin-when-cross-origin",
        ),
        (
            "permissions-policy",
            "permissions_policy",
            &table.permissions_policy,
            "camera=(self), microphone=(self), geolocation=(self)",
        ),
    ] {
        let text = value(written.as_deref().unwrap_or(default), at![TABLE, key])?;
        defaults.extend(text.map(|text| (name, text)));
    }
    if let Some(text) = table.frame_options.as_deref().map(str::trim)
        && !["", "deny", "sameorigin"].contains(&text.to_ascii_lowercase().as_str())
    {
        return Err(Fault::new(
            at![TABLE, "frame_options"],
            "browsers know only DENY and SAMEORIGIN",
        )
        .help("to name sites, write \"\" here and `frame-ancestors` in `csp`"));
    }

    let general = value(table.csp.as_deref().unwrap_or_default(), at![TABLE, "csp"])?;
    let mut csp_by_route = BTreeMap::new();
    for route in routes {
        let (index, written) = (route.index, &file.route[route.index]);
        let csp = match &written.csp {
            Some(text) => value(text, at!["route", index, "csp"])?,
            None => general.clone(),
        };
        csp_by_route.extend(csp.map(|csp| (route.name.clone(), csp)));
    }
    Ok(SecurityHeaders {
        defaults,
        csp_by_route,
        keep_server: table.keep_server,
    })
}

fn hsts(
    file: &schema::File,
    warnings: &mut Vec<Fault>,
) -> Result<Option<(&'static str, String)>, Fault> {
    let table = &file.security_headers;
    let max_age = table.hsts_max_age_secs.unwrap_or(2 * YEAR_SECS);
    if table.hsts_preload && !(table.hsts_include_subdomains && max_age >= YEAR_SECS) {
        let message = "`hsts_preload` needs `hsts_include_subdomains`, and a year or more";
        return Err(Fault::new(at![TABLE, "hsts_preload"], message));
    }
    // RFC 6797, 7.2: never over plain HTTP.
    if file.server.listen_https.is_none() {
        if table.hsts_max_age_secs.is_some() || table.hsts_include_subdomains {
            warnings.push(Fault::new(
                at![TABLE],
                "HSTS is not sent without `listen_https`",
            ));
        }
        return Ok(None);
    }
    let mut text = format!("max-age={max_age}");
    if table.hsts_include_subdomains {
        text += "; includeSubDomains";
    }
    if table.hsts_preload {
        text += "; preload";
    }
    Ok(Some(("strict-transport-security", text)))
}

/// A long policy is best written on several lines, which become one. An empty one is none.
fn value(written: &str, place: Vec<Step>) -> Result<Option<String>, Fault> {
    let text = Vec::from_iter(written.split_ascii_whitespace()).join(" ");
    if let Some(odd) = text.chars().find(|c| !c.is_ascii_graphic() && *c != ' ') {
        let message = format!("a header cannot hold `{}`", odd.escape_default());
        return Err(Fault::new(place, message).help("use ASCII, and straight quotes"));
    }
    if text.len() > MAX_VALUE_BYTES {
        return Err(Fault::new(
            place,
            format!("a header ends at {MAX_VALUE_BYTES} bytes"),
        ));
    }
    Ok((!text.is_empty()).then_some(text))
}
