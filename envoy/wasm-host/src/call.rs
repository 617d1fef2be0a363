//! A filter's own HTTP requests.

use std::time::Duration;

use redan_filter_api::{CallId, CallResponse, Calls, Headers, Result};

use crate::{Envoy, abi};

const RESPONSE_HEADERS: u32 = 6;
const RESPONSE_BODY: u32 = 4;

impl Calls for Envoy {
    fn call(&self, cluster: &str, headers: &[(&[u8], &[u8])], timeout: Duration) -> Result<CallId> {
        let (headers, trailers) = (Headers::from_pairs(headers), Headers::from_pairs(&[]));
        let millis = timeout.as_millis() as u32;
        abi::http_call(cluster, headers.as_wire(), trailers.as_wire(), millis).map(CallId)
    }
}

/// What Envoy shows during `proxy_on_http_call_response`.
pub struct Response {
    pub header_count: usize,
    pub body_len: usize,
}

impl CallResponse for Response {
    fn headers(&self) -> Headers {
        let wire = (self.header_count > 0).then(|| abi::header_pairs(RESPONSE_HEADERS).ok());
        Headers::from_wire(wire.flatten().unwrap_or_default())
    }

    fn body_len(&self) -> usize {
        self.body_len
    }

    fn body(&self) -> Result<Vec<u8>> {
        abi::buffer(RESPONSE_BODY, 0, self.body_len)
    }
}
