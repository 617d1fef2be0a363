//! The names in a client's certificate, and patterns for them.

use std::fmt;

/// A URI or DNS name, with what is case-insensitive in it made lower case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Identity {
    /// `origin` is `scheme://authority`, which for SPIFFE is the trust domain.
    Uri {
        origin: String,
        path: Vec<String>,
    },
    Dns(String),
}

/// An identity, or a set of them. A wildcard is a whole label or segment, so `gateway` never
/// matches `gateway-test`, and it never stands for a trust domain.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct IdentityPattern(Identity);

const ONE: &str = "*";
const REST: &str = "**";

impl Identity {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.contains('*') {
            return Err(format!(
                "`{text}` has a wildcard, so it names no one client"
            ));
        }
        IdentityPattern::parse(text).map(|pattern| pattern.0)
    }
}

impl IdentityPattern {
    pub fn parse(text: &str) -> Result<Self, String> {
        let parsed = match text.split_once("://") {
            Some((scheme, rest)) => uri(scheme, rest),
            None => dns(text),
        };
        parsed
            .map(Self)
            .map_err(|cause| format!("`{text}` is not valid as an identity: {cause}"))
    }

    pub fn matches(&self, identity: &Identity) -> bool {
        match (&self.0, identity) {
            (Identity::Dns(pattern), Identity::Dns(name)) => match pattern.strip_prefix("*.") {
                Some(parent) => name.split_once('.').is_some_and(|(_, rest)| rest == parent),
                None => pattern == name,
            },
            (
                Identity::Uri {
                    origin: own,
                    path: pattern,
                },
                Identity::Uri { origin, path },
            ) => {
                let open_ended = pattern.last().is_some_and(|last| last == REST);
                let fits = |(wanted, got): (&String, _)| wanted.starts_with('*') || wanted == got;
                own == origin
                    && (path.len() == pattern.len() || open_ended && path.len() > pattern.len())
                    && pattern.iter().zip(path).all(fits)
            }
            _ => false,
        }
    }
}

fn uri(scheme: &str, rest: &str) -> Result<Identity, &'static str> {
    let mut parts = rest.split('/');
    let authority = parts.next().unwrap_or_default();
    if scheme.contains('*') || authority.contains('*') {
        return Err("a wildcard cannot stand for a trust domain; list each one");
    }
    if !is_made_of(scheme, "+-.") || !is_made_of(authority, "-._:") {
        return Err("a URI starts like spiffe://example.org");
    }
    let path: Vec<_> = parts.map(str::to_owned).collect();
    for (index, segment) in path.iter().enumerate() {
        match segment.as_str() {
            ONE => {}
            REST if index + 1 == path.len() => {}
            REST => return Err("`**` must be the last segment"),
            "" | "." | ".." => return Err("a segment cannot be empty, `.` or `..`"),
            other if other.contains('*') => return Err("`*` must be a whole segment"),
            other if is_made_of(other, "-._~:@+=") => {}
            _ => return Err("a segment holds only letters, digits and -._~:@+="),
        }
    }
    let origin = format!("{scheme}://{authority}").to_ascii_lowercase();
    Ok(Identity::Uri { origin, path })
}

fn dns(text: &str) -> Result<Identity, &'static str> {
    let name = text.strip_suffix('.').unwrap_or(text);
    let fixed = name.strip_prefix("*.").unwrap_or(name);
    if fixed.contains('*') {
        return Err("`*` must be the whole first label, as in *.gateways.example.org");
    }
    if fixed.parse::<std::net::IpAddr>().is_ok() {
        return Err("an IP address identifies no client; use a DNS name or a URI");
    }
    if !fixed.split('.').all(|label| is_made_of(label, "-_")) {
        return Err("write a DNS name, or a URI such as spiffe://example.org/gateway");
    }
    Ok(Identity::Dns(name.to_ascii_lowercase()))
}

fn is_made_of(text: &str, punctuation: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
    !text.is_empty() && text.chars().all(allowed)
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dns(name) => f.write_str(name),
            Self::Uri { origin, path } => {
                f.write_str(origin)?;
                path.iter().try_for_each(|segment| write!(f, "/{segment}"))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_stays_within_its_label_segment_and_trust_domain() {
        for (pattern, identity, expected) in [
            ("spiffe://a.org/gw", "spiffe://a.org/gw", true),
            ("SPIFFE://A.org/gw", "spiffe://a.org/gw", true),
            ("spiffe://a.org/gw", "spiffe://a.org/GW", false),
            ("spiffe://a.org/gw", "spiffe://a.org/gw-test", false),
            ("spiffe://a.org/gw", "spiffe://a.org/gw/x", false),
            (
                "spiffe://a.org/ns/*/sa/gw",
                "spiffe://a.org/ns/x/sa/gw",
                true,
            ),
            (
                "spiffe://a.org/ns/*/sa/gw",
                "spiffe://a.org/ns/x/y/sa/gw",
                false,
            ),
            ("spiffe://a.org/ns/*", "spiffe://a.org/ns/x/sa/gw", false),
            ("spiffe://a.org/ns/**", "spiffe://a.org/ns/x/sa/gw", true),
            ("spiffe://a.org/ns/**", "spiffe://a.org/ns", false),
            ("spiffe://a.org/**", "spiffe://a.org.b.org/gw", false),
            ("spiffe://a.org/**", "https://a.org/gw", false),
            ("spiffe://a.org/**", "a.org", false),
            ("GW.a.org.", "gw.a.org", true),
            ("*.a.org", "gw.a.org", true),
            ("*.a.org", "x.gw.a.org", false),
            ("*.a.org", "a.org", false),
            ("*.a.org", "gwa.org", false),
            ("*.a.org", "spiffe://gw.a.org", false),
        ] {
            let parsed = IdentityPattern::parse(pattern).unwrap();
            let matches = parsed.matches(&Identity::parse(identity).unwrap());
            assert_eq!(matches, expected, "{pattern} on {identity}");
        }
    }

    #[test]
    fn an_ambiguous_pattern_is_refused_with_its_cause() {
        for (pattern, cause) in [
            ("*", "whole first label"),
            ("gw*.a.org", "whole first label"),
            ("gw.*.org", "whole first label"),
            ("spiffe://*/gw", "trust domain"),
            ("spiffe://a.org*", "trust domain"),
            ("spiffe://a.org/gw*", "whole segment"),
            ("spiffe://a.org/**/gw", "last segment"),
            ("spiffe://a.org/gw/", "cannot be empty"),
            ("spiffe://a.org/gw/../x", "cannot be empty"),
            ("spiffe://a.org/gw%2Fx", "only letters"),
            ("spiffe://a.org@b.org/gw", "starts like"),
            ("10.0.0.1", "IP address"),
            ("", "write a DNS name"),
        ] {
            let error = IdentityPattern::parse(pattern).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
        assert!(Identity::parse("*.a.org").is_err());
    }
}
