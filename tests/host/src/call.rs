//! Requests that a filter makes itself, with `proxy_http_call`.

use crate::{Headers, Proxy, Response};

/// A filter's request. Left unanswered, it gets Envoy's 504 when its timeout passes.
#[derive(Debug)]
pub struct Call<'a> {
    pub(crate) proxy: &'a Proxy,
    pub(crate) token: u32,
    pub headers: Headers,
    pub body: Vec<u8>,
}

impl Call<'_> {
    /// False after the timeout, or once the root context that made it has gone.
    pub fn is_pending(&self) -> bool {
        self.proxy.is_pending(self.token)
    }

    /// Answers, unless it is too late. An unfinished response counts as a reset.
    pub fn respond(self, response: &Response) {
        self.proxy.finish_call(self.token, Some(response));
    }

    /// The connection breaks: the filter gets an answer with no headers.
    pub fn reset(self) {
        self.proxy.finish_call(self.token, None);
    }
}
