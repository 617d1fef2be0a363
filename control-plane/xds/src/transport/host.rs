//! Tells a local client from a web page that has pointed a name of its own at a loopback port.

use std::net::IpAddr;

use http::uri::Authority;
use http::{HeaderMap, header};

pub fn names_loopback(headers: &HeaderMap) -> bool {
    let host = headers.get(header::HOST).map(|value| value.as_bytes());
    let Some(Ok(authority)) = host.map(Authority::try_from) else {
        return false;
    };
    let host = authority.host().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
