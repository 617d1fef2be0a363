//! What only Envoy's router knows about a response. A route passes it on in two response headers.

use redan_http::Fields;

/// The header for Envoy's `%UPSTREAM_HOST_NAME%`.
pub const UPSTREAM_HEADER: &str = "x-redan-upstream";
/// The header for Envoy's `%UPSTREAM_PROTOCOL%`.
pub const PROTOCOL_HEADER: &str = "x-redan-upstream-protocol";

/// On the answer to a refresh, the origin's `Transfer-Encoding`, which Envoy has removed by then.
pub const ENCODING_HEADER: &str = "x-redan-upstream-encoding";
/// On the answer to a refresh, marks that Envoy made it and not the origin.
pub const LOCAL_REPLY_HEADER: &str = "x-redan-upstream-absent";
/// On a refresh, the name of the route that the client's request took.
pub const ROUTE_HEADER: &str = "x-redan-route";
/// On a refresh, the client's address without its port.
pub const CLIENT_HEADER: &str = "x-redan-client";

/// How an origin failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpstreamFailure {
    /// It answered 500, 502, 503 or 504 (RFC 5861, 4).
    Error,
    /// Envoy got no answer from it.
    Unreachable,
}

impl UpstreamFailure {
    /// `local` says that Envoy or one of its filters made the response.
    pub fn of(status: u16, local: bool) -> Option<Self> {
        match status {
            502..=504 if local => Some(Self::Unreachable),
            500 | 502..=504 => Some(Self::Error),
            _ => None,
        }
    }
}

/// Whether a cut would show. An HTTP/1 body with neither a length nor chunks ends with its
/// connection, and its headers look just like those of an HTTP/2 body, whose end is explicit.
pub(crate) fn is_framed(response: Fields<'_>) -> bool {
    response.has("content-length")
        || response.lists("transfer-encoding", "chunked")
        || response.lists(ENCODING_HEADER, "chunked")
        || matches!(response.first(PROTOCOL_HEADER), Some(b"HTTP/2" | b"HTTP/3"))
}

/// The filter's configuration, routes and endpoints are updated one after another, so for a
/// moment a request can reach another upstream than the one that the filter expects.
pub(crate) fn is_from(expected: Option<&str>, response: Fields<'_>) -> bool {
    expected.is_none_or(|name| response.first(UPSTREAM_HEADER) == Some(name.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use redan_http::fields::parse;

    #[test]
    fn a_body_is_framed_by_a_length_by_chunks_or_by_http_2() {
        for (headers, expected) in [
            ("content-length: 1", true),
            ("transfer-encoding: Chunked", true),
            ("x-redan-upstream-protocol: HTTP/2", true),
            ("x-redan-upstream-protocol: HTTP/1.1", false),
            ("connection: keep-alive", false),
            ("", false),
        ] {
            assert_eq!(is_framed(Fields(&parse(headers))), expected, "{headers}");
        }
    }

    #[test]
    fn an_expected_upstream_must_be_the_one_that_answered() {
        let response = parse("x-redan-upstream: old:80");
        assert!(is_from(None, Fields(&response)) && is_from(Some("old:80"), Fields(&response)));
        assert!(!is_from(Some("new:80"), Fields(&response)));
        assert!(!is_from(Some("new:80"), Fields(&[])));
    }
}
