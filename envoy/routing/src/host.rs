//! The entries of a route's `hosts`.

use std::net::Ipv6Addr;
use std::str::FromStr;
use std::{cmp, fmt};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HostPattern {
    Exact(String),
    /// Any name below a domain. Holds the suffix with its leading dot.
    Below(String),
    Any,
}

impl HostPattern {
    /// Whether every host that `other` matches is matched by this too.
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Any, _) => true,
            (Self::Below(suffix), Self::Exact(name) | Self::Below(name)) => name.ends_with(suffix),
            _ => self == other,
        }
    }

    /// The host of a request, as patterns spell it. `None` unless it is a name or an address, with
    /// an optional port.
    pub fn name_in(authority: &[u8]) -> Option<String> {
        let authority = str::from_utf8(authority).ok()?;
        let host = match authority.rsplit_once(':') {
            Some((host, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => host,
            _ => authority,
        };
        match host.parse() {
            Ok(Self::Exact(name)) => Some(name),
            _ => None,
        }
    }

    /// Sorts patterns that match the same host, the most specific first.
    pub fn rank(&self) -> cmp::Reverse<usize> {
        cmp::Reverse(match self {
            Self::Exact(_) => usize::MAX,
            Self::Below(suffix) => suffix.len(),
            Self::Any => 0,
        })
    }
}

pub fn is_dns_name(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    name.len() <= 253
        && name
            .split('.')
            .all(|label| !label.is_empty() && label.bytes().all(allowed))
}

impl FromStr for HostPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.trim().to_ascii_lowercase();
        let name = lower.strip_suffix('.').unwrap_or(&lower);
        if let Ok(address) = name.trim_matches(['[', ']']).parse::<Ipv6Addr>() {
            return Ok(Self::Exact(format!("[{address}]")));
        }
        let cause = match name.strip_prefix("*.") {
            None if name == "*" => return Ok(Self::Any),
            None if is_dns_name(name) => return Ok(Self::Exact(name.to_owned())),
            Some(domain) if is_dns_name(domain) => return Ok(Self::Below(format!(".{domain}"))),
            _ if name.contains('/') => "leave out the scheme and the path",
            _ if name.contains(':') => "leave out the port, since a host matches on every port",
            _ if !name.is_ascii() => "write an international name in its xn-- form",
            _ => "write it like `example.com` or `*.example.com`",
        };
        Err(format!("`{text}` is not a host name: {cause}"))
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(name) => f.write_str(name),
            Self::Below(suffix) => write!(f, "*{suffix}"),
            Self::Any => f.write_str("*"),
        }
    }
}
