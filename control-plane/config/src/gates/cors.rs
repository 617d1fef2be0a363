//! `[cors_profile.NAME]`.

use std::net::Ipv6Addr;

use redan_routing::is_dns_name;

use super::{KeyPath, header_name, is_plain_name};
use crate::diagnostic::Fault;
use crate::schema;

pub struct Cors {
    pub origins: Vec<Origin>,
    pub methods: Vec<String>,
    pub headers: Vec<String>,
    pub expose_headers: Vec<String>,
    pub credentials: bool,
    pub max_age_secs: u32,
}

/// As browsers write it: in lower case, and without a default port.
#[derive(PartialEq, Eq)]
pub enum Origin {
    Any,
    Exact(String),
    /// `suffix` is a dot, a domain and perhaps a port.
    Below {
        scheme: String,
        suffix: String,
    },
}

impl Cors {
    pub(super) fn validate(table: &KeyPath, written: &schema::gates::Cors) -> Result<Self, Fault> {
        let origins = list(table, "origins", &written.origins, written, |text| {
            parse_origin(text).map_err(|cause| format!("the origin `{text}` {cause}"))
        })?;
        if origins.is_empty() {
            let help = "list origins such as \"https://app.example.com\"";
            return Err(table.fault("origins", "`origins` is empty").help(help));
        }
        let names = |key, given: &Option<Vec<_>>, default: &[&str], parse: fn(&str) -> _| {
            let default = default.iter().map(|name| name.to_string()).collect();
            let given = given.as_ref().unwrap_or(&default);
            list(table, key, given, written, |text| match text {
                "*" => Ok(text.to_owned()),
                _ => parse(text),
            })
        };
        let (sent, shown) = (
            ["authorization", "content-type"],
            ["retry-after", "www-authenticate"],
        );
        Ok(Self {
            origins,
            methods: names(
                "methods",
                &written.methods,
                &["GET", "HEAD", "POST"],
                method,
            )?,
            headers: names("headers", &written.headers, &sent, header_name)?,
            expose_headers: names(
                "expose_headers",
                &written.expose_headers,
                &shown,
                header_name,
            )?,
            credentials: written.credentials,
            max_age_secs: written.max_age_secs.unwrap_or(600),
        })
    }
}

fn list<T>(
    table: &KeyPath,
    key: &str,
    entries: &[String],
    profile: &schema::gates::Cors,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Vec<T>, Fault> {
    let entry = |(index, text): (usize, &String)| {
        let fault = |message| Fault::new(table.within(key).within(index).0, message);
        match text.trim() {
            "*" if profile.credentials => {
                let message = format!("`{key}` cannot hold `*` with `credentials = true`");
                Err(fault(message).help("list what the pages need"))
            }
            "*" if entries.len() > 1 => Err(fault(format!("`*` must be alone in `{key}`"))),
            text => parse(text).map_err(fault),
        }
    };
    entries.iter().enumerate().map(entry).collect()
}

fn method(text: &str) -> Result<String, String> {
    match is_plain_name(text) {
        true => Ok(text.to_ascii_uppercase()),
        false => Err(format!("`{text}` is not a method")),
    }
}

fn parse_origin(text: &str) -> Result<Origin, &'static str> {
    let text = text.to_ascii_lowercase();
    let (scheme, authority) = match (text.as_str(), text.split_once("://")) {
        ("*", _) => return Ok(Origin::Any),
        ("null", _) => return Err("is one that any page can claim"),
        (_, Some((scheme, rest))) if is_plain_name(scheme) => (scheme, rest.trim_end_matches('/')),
        _ => return Err("needs a scheme, as in \"https://app.example.com\""),
    };
    if authority.contains(['/', '?', '#']) {
        return Err("cannot have a path");
    }
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => match (scheme, port.parse::<u16>()) {
            ("http", Ok(80)) | ("https", Ok(443)) => (host, String::new()),
            (_, Ok(port @ 1..)) => (host, format!(":{port}")),
            _ => return Err("needs a port between 1 and 65535"),
        },
        _ => (authority, String::new()),
    };
    let bracketed = host
        .strip_prefix('[')
        .and_then(|host| host.strip_suffix(']'));
    if let Some(Ok(address)) = bracketed.map(str::parse::<Ipv6Addr>) {
        return Ok(Origin::Exact(format!("{scheme}://[{address}]{port}")));
    }
    match host.strip_prefix("*.") {
        Some(domain) if is_dns_name(domain) => Ok(Origin::Below {
            scheme: scheme.to_owned(),
            suffix: format!(".{domain}{port}"),
        }),
        None if is_dns_name(host) => Ok(Origin::Exact(format!("{scheme}://{host}{port}"))),
        _ => Err("needs a host in ASCII, with `*.` only at its start"),
    }
}
