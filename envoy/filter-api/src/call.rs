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
