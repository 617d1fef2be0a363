//! What a host offers in the callbacks of one connection or request.

use std::net::SocketAddr;
use std::ops::Range;

use crate::error::Result;
use crate::headers::Headers;
use crate::runtime::Runtime;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Request,
    Response,
}

/// One of a stream's header lists. Each can be read and edited only until it has gone on, and read
/// again in `on_log`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeaderMap {
    Request,
    RequestTrailers,
    Response,
}

/// What Envoy knows of a request. Strings are raw bytes, and integers 8 bytes little-endian.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Attribute {
    RouteName,
    ClusterName,
    /// `ip:port`, after Envoy has applied its trusted hops. The port is 0 if a header named the client.
    SourceAddress,
    /// `ip:port` of the listener.
    DestinationAddress,
    /// `ip:port` of a sidecar's peer, if that is no proxy and so cannot name another client.
    UntrustedPeer,
    /// Such as `HTTP/1.1`.
    RequestProtocol,
    /// Present once an RBAC filter has judged the request.
    RbacResult,
    /// Bytes that hold the namespaces and keys of the request's dynamic metadata, in any format.
    FilterMetadata,
    /// One byte, which is 1 if the client has shown a certificate.
    ClientCertificate,
    /// `via_upstream`, unless Envoy or a filter made the response.
    ResponseDetails,
    /// The body bytes sent to the client so far.
    ResponseSize,
}

/// The names in filter state with which one of our filters informs another.
pub mod filter_state {
    /// From the client filter: the client's tags, joined by commas, if it has any.
    pub const ORIGIN_TAGS: &str = "redan_tags";
    /// From the WAF to an access log: the request's audit record.
    pub const AUDIT_RECORD: &str = "redan_audit";
    /// From the WAF to the route table: what its own page needs in place of the route's.
    pub const CONTENT_SECURITY_POLICY: &str = "redan_csp";
    /// From the WAF to the cache: no response to this request may skip the other filters.
    pub const RESPONSE_RULES: &str = "redan.inspects_response";
}

/// A handle to one downstream connection. A clone works only during that connection's callbacks.
pub trait Connection: Runtime {
    /// `None` where Envoy has no value. Each call has a price.
    fn attribute(&self, attribute: Attribute) -> Option<Vec<u8>>;

    /// An attribute that is an `ip:port`.
    fn address(&self, attribute: Attribute) -> Option<SocketAddr> {
        str::from_utf8(&self.attribute(attribute)?)
            .ok()?
            .parse()
            .ok()
    }
}

/// A handle to one request and its response. A clone works only during that request's callbacks.
pub trait Stream: Connection {
    /// Whether a verbatim reply goes as it is, and at the client's pace. Such a host shows a filter
    /// none of its own replies, so it cannot repair the others.
    const STREAMS_REPLIES: bool = false;

    /// The whole list, in one host call and one allocation.
    fn headers(&self, map: HeaderMap) -> Result<Headers>;
    /// The first value of `name`. A decision that repeated headers could sway needs the whole list.
    fn header(&self, map: HeaderMap, name: &str) -> Option<Vec<u8>>;
    fn add_header(&self, map: HeaderMap, name: &[u8], value: &[u8]) -> Result<()>;
    /// Replaces every value of `name`. On a request, Envoy then chooses the route again.
    fn set_header(&self, map: HeaderMap, name: &str, value: &[u8]) -> Result<()>;
    fn remove_header(&self, map: HeaderMap, name: &[u8]) -> Result<()>;
    /// Replaces the whole list, pseudo-headers included.
    fn replace_headers(&self, map: HeaderMap, pairs: &[(&[u8], &[u8])]) -> Result<()>;

    /// Copies from the bytes that the host holds: the latest chunk, after any that were paused. A
    /// range past the end is cut short.
    fn body(&self, direction: Direction, range: Range<usize>) -> Result<Vec<u8>>;
    /// Puts `bytes` in the place of the first `size` bytes that the host holds. It needs a chunk:
    /// Envoy lets no Wasm filter add one before trailers.
    fn replace_body(&self, direction: Direction, size: usize, bytes: &[u8]) -> Result<()>;

    /// A text in the route's `metadata.filter_metadata`.
    fn route_metadata(&self, filter: &str, key: &str) -> Option<Vec<u8>>;
    fn filter_state(&self, name: &str) -> Option<Vec<u8>>;
    /// Sets what later filters can read, and access logs show as `%FILTER_STATE(wasm.NAME:PLAIN)%`.
    fn set_filter_state(&self, name: &str, value: &[u8]) -> Result<()>;
}
