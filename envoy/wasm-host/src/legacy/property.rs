//! Envoy's attributes, and the filter state that access logs can show.

use crate::abi::{self, Result};

/// An attribute's path as the host wants it: segments joined by zero bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Property(&'static str);

impl Property {
    pub const ROUTE_NAME: Self = Self("xds\0route_name");
    pub const CLUSTER_NAME: Self = Self("xds\0cluster_name");
    /// `ip:port`, after Envoy has applied its trusted hops.
    pub const SOURCE_ADDRESS: Self = Self("source\0address");
    /// `ip:port` of a sidecar's peer, if that is no proxy and so cannot name another client.
    pub const UNTRUSTED_PEER: Self = Self("filter_state\0redan.client");
    /// Present once an RBAC filter has judged the request.
    pub const RBAC_RESULT: Self =
        Self("metadata\0filter_metadata\0envoy.filters.http.rbac\0enforced_engine_result");
    pub const REQUEST_PROTOCOL: Self = Self("request\0protocol");
    /// All that the filters so far have put in the request's dynamic metadata, serialized.
    pub const FILTER_METADATA: Self = Self("metadata\0filter_metadata");
    /// One byte, which is 1 if the client has shown a certificate.
    pub const CLIENT_CERTIFICATE: Self = Self("connection\0mtls");

    /// `via_upstream`, unless Envoy or a filter made the response.
    pub const RESPONSE_DETAILS: Self = Self("response\0code_details");
    /// The body bytes sent to the client so far.
    pub const RESPONSE_SIZE: Self = Self("response\0size");
    /// Present after [`note_response_rules`].
    pub const RESPONSE_RULES: Self = Self("redan.inspects_response");
    /// The client's tags, joined by commas, if it has any.
    pub const ORIGIN_TAGS: Self = Self("redan_tags");

    pub const fn new(path: &'static str) -> Self {
        Self(path)
    }

    /// The value, or `None` where Envoy has none. Strings are raw bytes, integers 8 bytes
    /// little-endian.
    pub fn get(self) -> Option<Vec<u8>> {
        abi::property(self.0.as_bytes()).ok()
    }

    /// For a property of our own.
    pub fn set(self, value: &[u8]) -> Result<()> {
        set_property(self.0, value)
    }
}

/// A value in the route's `metadata.filter_metadata`.
pub fn route_metadata(filter: &str, key: &str) -> Option<Vec<u8>> {
    let path = ["xds", "route_metadata", "filter_metadata", filter, key].join("\0");
    abi::property(path.as_bytes()).ok()
}

/// A text in the `metadata` of the bootstrap's `node`.
pub fn node_metadata(key: &str) -> Option<Vec<u8>> {
    abi::property(["xds", "node", "metadata", key].join("\0").as_bytes()).ok()
}

/// The bytes that a filter may hold for one worker's requests, if the bootstrap says so.
pub fn memory_allowance() -> Option<u64> {
    let mebibytes = node_metadata("redan_max_buffered_mb")?;
    str::from_utf8(&mebibytes)
        .ok()?
        .parse::<u64>()
        .ok()?
        .checked_mul(1 << 20)
}

/// Sets what access logs show as `%FILTER_STATE(wasm.NAME:PLAIN)%`.
pub fn set_property(name: &str, value: &[u8]) -> Result<()> {
    abi::set_property(name.as_bytes(), value)
}

/// Tells the cache, from the WAF, that no response to this request may skip the other filters.
pub fn note_response_rules() -> Result<()> {
    set_property(Property::RESPONSE_RULES.0, b"1")
}
