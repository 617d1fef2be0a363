//! The current request and its response.

use std::ops::Range;

use crate::abi::{self, Result};
use redan_filter_api::Headers;

/// One of the current stream's header lists. Each can be edited only until it is released.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeaderMap {
    Request = 0,
    RequestTrailers = 1,
    Response = 2,
    ResponseTrailers = 3,
    /// Of the answer to the filter's own request, during its callback.
    Answer = 6,
}

impl HeaderMap {
    /// The whole list, in one host call and one allocation.
    pub fn read(self) -> Result<Headers> {
        abi::header_pairs(self as u32).map(Headers::from_wire)
    }

    /// The first value of `name`. A decision that repeated headers could sway needs [`Self::read`].
    pub fn get(self, name: &str) -> Result<Vec<u8>> {
        abi::header(self as u32, name.as_bytes())
    }

    pub fn add(self, name: impl AsRef<[u8]>, value: &[u8]) -> Result<()> {
        abi::add_header(self as u32, name.as_ref(), value)
    }

    /// Replaces every value of `name`. On a request, Envoy then chooses the route again.
    pub fn set(self, name: &str, value: &[u8]) -> Result<()> {
        abi::replace_header(self as u32, name.as_bytes(), value)
    }

    /// Replaces the whole list, pseudo-headers included.
    pub fn replace(self, pairs: &[(&[u8], &[u8])]) -> Result<()> {
        abi::set_header_pairs(self as u32, Headers::from_pairs(pairs).as_wire())
    }

    pub fn remove(self, name: impl AsRef<[u8]>) -> Result<()> {
        abi::remove_header(self as u32, name.as_ref())
    }
}

/// The body bytes that Envoy holds: the latest chunk, after any that the filter paused on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Body {
    Request = 0,
    Response = 1,
}

/// The body of the answer to the filter's own request, during its callback.
pub fn answer_body(length: usize) -> Result<Vec<u8>> {
    match length {
        0 => Ok(Vec::new()),
        _ => abi::buffer(4, 0, length),
    }
}

/// Makes further host calls act on another context. It fails for a request that has ended.
pub fn select_context(id: u32) -> Result<()> {
    abi::set_effective_context(id)
}

/// Lets a paused request go on, once the current callback has returned.
pub fn resume_request() -> Result<()> {
    abi::continue_request()
}

/// The same for a paused response.
pub fn resume_response() -> Result<()> {
    abi::continue_response()
}

impl Body {
    /// Puts `bytes` in the place of the `size` bytes that Envoy holds.
    pub fn replace(self, size: usize, bytes: &[u8]) -> Result<()> {
        abi::set_buffer(self as u32, size, bytes)
    }

    /// Copies `range` into the VM. A range past the end is cut short.
    pub fn read(self, range: Range<usize>) -> Result<Vec<u8>> {
        if range.is_empty() {
            return Ok(Vec::new());
        }
        abi::buffer(self as u32, range.start, range.len())
    }
}

/// An answer from the filter itself. It passes through the filter's own response callbacks.
#[derive(Clone, Copy, Debug)]
pub struct Reply<'a> {
    pub status: u16,
    /// Shown as `%RESPONSE_CODE_DETAILS%` in access logs. Envoy allows no white space in it.
    pub details: &'a str,
    pub headers: &'a [(&'a [u8], &'a [u8])],
    pub body: &'a [u8],
    /// The status for a gRPC client. With `None`, Envoy derives it from `status`.
    pub grpc_status: Option<u8>,
}

impl Reply<'_> {
    /// Sends the reply. The callback must then pause the stream.
    pub fn send(&self) -> Result<()> {
        abi::local_response(
            self.status.into(),
            self.details.as_bytes(),
            self.body,
            Headers::from_pairs(self.headers).as_wire(),
            self.grpc_status.map_or(-1, i32::from),
        )
    }
}
