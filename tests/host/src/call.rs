//! Requests that a filter makes itself, with `proxy_http_call`.

use std::time::Duration;

use crate::shared::Owner;
use crate::{Headers, Proxy, Response};

/// The most that Envoy buffers of an answer.
const MAX_ANSWER: usize = 32 << 20;

/// A call as Envoy keeps it. It belongs to the root context, whichever context made it.
pub(crate) struct Pending {
    pub owner: Owner,
    pub deadline: Option<Duration>,
    /// Until the test takes it.
    pub request: Option<(Headers, Vec<u8>)>,
}

/// What `proxy_on_http_call_response` can read, from its own root context and that one's requests.
pub(crate) struct Answer {
    pub root: u32,
    pub headers: Headers,
    pub body: Vec<u8>,
    pub trailers: Headers,
}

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

impl Answer {
    pub fn new(root: u32, response: &Response) -> Option<Self> {
        let content = &response.content;
        let mut answer = Self {
            root,
            headers: content.headers.clone(),
            body: content.chunks.concat(),
            trailers: content.trailers.clone().unwrap_or_default(),
        };
        if response.is_from_upstream() {
            answer.headers.set("x-envoy-upstream-service-time", "0");
        }
        (!content.unfinished && answer.body.len() <= MAX_ANSWER).then_some(answer)
    }
}
