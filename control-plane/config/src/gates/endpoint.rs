//! URLs of an identity provider.

use std::net::IpAddr;

use http::Uri;

use crate::{Protocol, Upstream};

/// A URL whose answers can be believed: it is on loopback, or TLS verifies it.
pub struct Endpoint {
    pub url: String,
    pub server: Upstream,
}

impl Endpoint {
    /// `roots` are PEM text. The error completes a sentence that begins with "the URL".
    pub fn new(url: &str, roots: Option<&str>) -> Result<Self, String> {
        let uri: Uri = url.trim().parse().map_err(|_| "is malformed")?;
        let (Some(scheme), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
            return Err("must start with https://".to_owned());
        };
        let host = authority.host().trim_matches(['[', ']']);
        let is_local = host.eq_ignore_ascii_case("localhost")
            || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        if scheme != "https" && !is_local {
            return Err("must start with https://, except on loopback".to_owned());
        }
        let origin = format!("{scheme}://{authority}");
        Ok(Self {
            server: Upstream::from_url(&origin, Protocol::Http1, roots.map(str::to_owned))?,
            url: uri.to_string(),
        })
    }
}
