//! What a callback asks the host to do once it has returned.

use crate::headers::Headers;

/// The response code details of a request whose filter has panicked, in either runtime.
pub const TRAP_DETAILS: &str = "wasm_fail_stream";

/// What becomes of the headers, the chunk or the trailers that a callback was shown.
#[must_use]
pub enum Action {
    /// They go on, after all that was paused in their direction.
    Continue,
    /// They wait in the host, and callbacks go on. A paused body that outgrows the host's buffer
    /// gets 413 or 500. Paused headers see their body only with Envoy's
    /// `allow_on_headers_stop_iteration`.
    Pause,
    /// For a chunk: it waits, and past the buffer's limit the host stops reading. The filter is not
    /// shown these bytes again.
    PauseAndWatermark,
    /// For headers: they wait, and their body's callbacks come only once they have been resumed.
    PauseAll,
    /// They go nowhere, and the client gets this.
    Reply(Box<Reply>),
}

/// What becomes of a paused stream that was woken.
#[must_use]
pub enum Resume {
    Nothing,
    Request,
    Response,
    Both,
    Reply(Box<Reply>),
}

/// An answer from the filter itself. One that answers a request passes through the filter's own
/// response callbacks, unless the host has `Stream::STREAMS_REPLIES`. One that replaces a response
/// never does.
pub struct Reply {
    pub status: u16,
    /// Shown as `%RESPONSE_CODE_DETAILS%` in access logs. Envoy allows no white space in it.
    pub details: &'static str,
    pub headers: Headers,
    /// Anything that owns the bytes, so that a stored body need not be copied.
    pub body: Box<dyn AsRef<[u8]>>,
    /// The status for a gRPC client. With `None`, Envoy derives it from `status`.
    pub grpc_status: Option<u8>,
    /// It has the route's headers already, and a host that can is to send it as it is.
    pub is_verbatim: bool,
}

impl Reply {
    pub fn new(
        status: u16,
        details: &'static str,
        headers: &[(&[u8], &[u8])],
        body: impl AsRef<[u8]> + 'static,
    ) -> Box<Self> {
        Box::new(Self {
            status,
            details,
            headers: Headers::from_pairs(headers),
            body: Box::new(body),
            grpc_status: None,
            is_verbatim: false,
        })
    }

    pub fn body(&self) -> &[u8] {
        (*self.body).as_ref()
    }
}
