//! A filter's own HTTP requests.

use std::time::Duration;

use crate::error::Result;
use crate::headers::Headers;

/// Names a call until its response has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallId(pub u32);

pub trait Calls {
    /// Sends a request without a body to one of Envoy's clusters. The call belongs to the current
    /// plugin and outlives any stream. It ends in `Plugin::on_call_response`, unless the plugin has
    /// been removed by then.
    fn call(&self, cluster: &str, headers: &[(&[u8], &[u8])], timeout: Duration) -> Result<CallId>;
}

/// The response to a call, which the host has buffered whole.
pub trait CallResponse {
    /// Empty after a reset, or if the response was too large.
    fn headers(&self) -> Headers;
    fn body_len(&self) -> usize;
    fn body(&self) -> Result<Vec<u8>>;
}

/// How a native host and the control plane name the stream that carries a worker's calls.
pub mod carrier {
    /// Of the cluster, and of the internal listener behind it.
    pub const CLUSTER: &str = "redan_carrier";
    /// The path whose requests that listener mirrors to itself.
    pub const PATH: &str = "/new";
    /// After a filter's name, it names the filter that holds the mirrored request.
    pub const FILTER_SUFFIX: &str = ".carrier";
}
