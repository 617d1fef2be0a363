//! What a route does with a request.

mod headers;
mod redirect;
pub(crate) mod static_files;
mod template;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::diagnostic::{Fault, at, look_up};
use crate::key_path::KeyPath;
use crate::schema::{self, RouteMode};
use crate::upstream::host_header;

pub use headers::HeaderEdits;
pub use redirect::{Redirect, Target};
pub use template::{Part, Template};

/// Envoy's own limit.
const MAX_FIXED_BODY: usize = 4096;

/// What a route does with a request, and how it edits headers.
pub struct Action {
    pub handler: Handler,
    pub response_headers: HeaderEdits,
}

/// Who answers a route's requests.
pub enum Handler {
    Proxy(Box<Proxy>),
    Redirect(Redirect),
    Fixed {
        status: u16,
        body: String,
    },
    Static,
    /// In a file without listeners, someone else's route does the rest.
    Elsewhere,
}

pub struct Proxy {
    /// Names with their weights, none of which is 0.
    pub upstreams: BTreeMap<String, u32>,
    pub rewrite: Option<Template>,
    pub host: HostHeader,
    pub request_headers: HeaderEdits,
    /// Zero is no limit.
    pub timeout: Duration,
    pub idle_timeout: Option<Duration>,
    /// In lower case, and without WebSocket.
    pub upgrades: Vec<String>,
}

pub enum HostHeader {
    Clients,
    Endpoints,
    Fixed(String),
}

impl Action {
    pub fn is_static(&self) -> bool {
        matches!(self.handler, Handler::Static)
    }

    pub fn proxy(&self) -> Option<&Proxy> {
        match &self.handler {
            Handler::Proxy(proxy) => Some(proxy),
            _ => None,
        }
    }
}

/// `path` is the route's, and known to be valid.
pub(super) fn validate(
    file: &schema::File,
    index: usize,
    written: &schema::Route,
    path: &str,
) -> Result<Action, Fault> {
    let place = KeyPath(at!["route", index]);
    static_files::check_keys(index, written)?;
    let no_redirect = written.redirect.is_none();
    let status = [(
        "redirect_status",
        written.redirect_status.is_some() && no_redirect,
    )];
    place.refuse(&status, "needs a `redirect`")?;
    let responds = written.respond.is_some();
    let status = [(
        "respond_status",
        written.respond_status.is_some() && !responds,
    )];
    place.refuse(&status, "needs `respond`, which may be \"\"")?;
    let cache = [
        ("cache_profile", written.cache_profile.is_some()),
        ("mode", matches!(written.mode, RouteMode::StaticCache)),
    ];
    let handler = if !file.is_gateway() {
        let why = "has no effect in a file without listeners: your proxy's own route does that";
        place.refuse(&written.proxy_keys(), why)?;
        place.refuse(
            &[("response_headers", written.response_headers.is_some())],
            why,
        )?;
        Handler::Elsewhere
    } else if matches!(written.mode, RouteMode::Static) {
        let why = "has no effect on a static route";
        place.refuse(&written.proxy_keys(), why)?;
        place.refuse(&[("redirect", !no_redirect), ("respond", responds)], why)?;
        Handler::Static
    } else if let Some(body) = &written.respond {
        let why = "has no effect on a fixed response";
        place.refuse(&written.proxy_keys(), why)?;
        place.refuse(&[("redirect", !no_redirect)], why)?;
        place.refuse(&cache, why)?;
        fixed(&place, body, written.respond_status)?
    } else if let Some(target) = &written.redirect {
        let why = "has no effect on a redirect";
        place.refuse(&written.proxy_keys(), why)?;
        place.refuse(&cache, why)?;
        Handler::Redirect(redirect::validate(
            &place,
            target,
            written.redirect_status,
            path,
        )?)
    } else {
        Handler::Proxy(Box::new(proxy(&place, file, written, path)?))
    };
    Ok(Action {
        response_headers: headers::of_response(&place, written, &handler)?,
        handler,
    })
}

fn proxy(
    place: &KeyPath,
    file: &schema::File,
    written: &schema::Route,
    path: &str,
) -> Result<Proxy, Fault> {
    Ok(Proxy {
        upstreams: upstreams(place, file, written)?,
        rewrite: rewrite(place, written, path)?,
        host: match written.host_rewrite.as_deref().map(str::trim) {
            None => HostHeader::Clients,
            Some(host) if host.eq_ignore_ascii_case("{upstream}") => HostHeader::Endpoints,
            Some(host) => HostHeader::Fixed(host_header(place, "host_rewrite", host)?),
        },
        request_headers: headers::of_request(place, written)?,
        timeout: (place.limit("timeout_secs", written.timeout_secs)?).unwrap_or_default(),
        idle_timeout: place.limit("idle_timeout_secs", written.idle_timeout_secs)?,
        upgrades: upgrades(place, written.upgrades.as_deref().unwrap_or_default())?,
    })
}

fn fixed(place: &KeyPath, body: &str, status: Option<u16>) -> Result<Handler, Fault> {
    let status = place
        .number("respond_status", status, 200..=599)?
        .unwrap_or(200);
    if body.len() > MAX_FIXED_BODY {
        let message = format!("`respond` is longer than {MAX_FIXED_BODY} bytes");
        return Err(place
            .fault("respond", message)
            .help("serve a file with `mode = \"static\"`"));
    }
    if matches!(status, 204 | 304) && !body.is_empty() {
        return Err(place.fault("respond", format!("a {status} has no body")));
    }
    let body = body.to_owned();
    Ok(Handler::Fixed { status, body })
}

fn upgrades(place: &KeyPath, written: &[String]) -> Result<Vec<String>, Fault> {
    let mut names =
        BTreeSet::from_iter(written.iter().map(|name| name.trim().to_ascii_lowercase()));
    names.remove("websocket");
    for name in &names {
        let is_token = |part: &str| part.parse::<http::HeaderName>().is_ok() && part != "*";
        let cause = match name.split('/').next() {
            Some("h2c" | "h2" | "http" | "tls" | "connect" | "connect-udp") => {
                "would carry requests past every route and check"
            }
            _ if !name.splitn(2, '/').all(is_token) => "is not the name of a protocol",
            _ => continue,
        };
        return Err(place.fault("upgrades", format!("`{name}` {cause}")));
    }
    Ok(Vec::from_iter(names))
}

fn upstreams(
    place: &KeyPath,
    file: &schema::File,
    written: &schema::Route,
) -> Result<BTreeMap<String, u32>, Fault> {
    let (key, mut weights) = match (&written.upstream, &written.split) {
        (Some(name), None) => ("upstream", [(name.clone(), 1)].into()),
        (None, Some(split)) => ("split", split.clone()),
        (Some(_), Some(_)) => {
            return Err(place.fault("split", "a route has `upstream` or `split`, not both"));
        }
        (None, None) => {
            return Err(Fault::new(place.0.clone(), "missing field `upstream`")
                .help("or give the route `split`, `redirect`, `respond` or `mode = \"static\"`"));
        }
    };
    let place = place.within(key);
    for (name, weight) in &weights {
        look_up(
            &file.upstreams,
            name,
            "upstream",
            place.within(name.as_str()).0,
        )?;
        place.number(name, Some(*weight), 0..=10_000)?;
    }
    weights.retain(|_, weight| *weight > 0);
    match weights.is_empty() {
        true => Err(Fault::new(place.0, "a split needs a weight above 0")),
        false => Ok(weights),
    }
}

fn rewrite(
    place: &KeyPath,
    written: &schema::Route,
    path: &str,
) -> Result<Option<Template>, Fault> {
    let (key, template) = match (&written.rewrite, &written.prefix_rewrite) {
        (None, None) => return Ok(None),
        (Some(text), None) => ("rewrite", Template::parse(text.trim(), path)),
        (None, Some(prefix)) => ("prefix_rewrite", Template::below(prefix.trim(), path)),
        (Some(_), Some(_)) => {
            let message = "a route has `rewrite` or `prefix_rewrite`, not both";
            return Err(place.fault("prefix_rewrite", message));
        }
    };
    template.map(Some).map_err(|cause| place.fault(key, cause))
}
