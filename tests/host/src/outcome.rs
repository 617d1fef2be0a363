//! What came out of the proxy.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::Headers;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum End {
    /// Nothing has arrived, or more may.
    #[default]
    Open,
    Complete,
    /// The stream was cut after a part of the message had arrived.
    Reset,
}

/// What one side has received. Times are the sender's steps: 0 is its headers, 1 its first chunk.
#[derive(Clone, Debug, Default)]
pub struct Received {
    pub headers: Headers,
    pub body: Vec<u8>,
    pub trailers: Option<Headers>,
    pub end: End,
    /// The step at which the headers were let through.
    pub headers_at: Option<usize>,
    /// Each step at which body bytes were let through, and how many.
    pub body_at: Vec<(usize, usize)>,
}

impl Received {
    pub fn saw_nothing(&self) -> bool {
        self.headers_at.is_none()
    }

    pub fn is_complete(&self) -> bool {
        self.end == End::Complete
    }
}

/// One request's result so far.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub upstream: Received,
    pub client: Received,
    /// The `response_code_details` of a local reply, whether the filter's or Envoy's.
    pub details: Option<String>,
    /// What the filter gave `set_property`.
    pub filter_state: BTreeMap<String, String>,
    /// The host functions that the filter called for this request, in order.
    pub host_calls: Vec<&'static str>,
}

impl Outcome {
    /// The status that the client got.
    #[track_caller]
    pub fn status(&self) -> u16 {
        let status = self.header(":status").expect("the client has a response");
        status.parse().expect("a numeric status")
    }

    /// A header that the client got.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.client.headers.get(name)
    }

    /// The body that the client got.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.client.body)
    }
}
