//! Where a body waits for its verdict: in Envoy's buffer, or in the filter.
//!
//! Envoy answers 413 or 500 itself when a paused body outgrows its buffer, which is 32 KiB in some
//! gateways. And its router retries from that same buffer, so nothing unjudged may wait there while
//! a retry is possible. In either case the body moves into the filter: each chunk goes on empty, and
//! the chunk that brings the verdict carries them all. The headers go ahead then, but no byte of the body.

use std::mem;

use redan_engine::Exchange;
use redan_engine::plan::Chosen;
use redan_filter_api::{Attribute, Direction, HeaderMap, Headers, Stream};

/// The filter and key in a route's metadata that say that its router keeps no copy of a request's body.
pub const SENT_ONCE: (&str, &str) = ("redan.waf", "sent_once");

/// The most that Envoy takes in one HTTP/2 frame. An HTTP/1 chunk can fill the buffer alone.
const FRAME: usize = 16 << 10;

/// No body of this length needs turns, unless it is compressed, so it keeps its retries.
const MAX_RETRIED_LEN: usize = 32 << 10;

/// One direction's body, as far as it has not gone on.
pub struct BodyBuffer {
    direction: Direction,
    /// The most that may stay in the host, if any may.
    host_limit: Option<usize>,
    /// In shadow mode nothing will be refused, so the filter takes a copy and the body goes on.
    withholds: bool,
    /// How much more the declared length announces.
    remaining: Option<usize>,
    /// After the head of an upgrade, Envoy passes on whatever comes, and no length ends that.
    is_upgrade: bool,
    in_host: usize,
    /// What came before that.
    pub taken: Vec<u8>,
    router: Router,
}

/// What the router may do with a request's bytes in the host's buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Router {
    /// It has not seen the request.
    Idle,
    MayRetry,
    SendsOnce,
}

/// All that waits for a verdict.
#[derive(Clone, Copy)]
pub struct Arrived {
    pub len: usize,
    pub is_complete: bool,
}

#[derive(PartialEq, Eq)]
pub enum HeldIn {
    /// The chunk is to be paused.
    Host,
    /// The chunk is to go on, and so are any headers that waited.
    Filter,
}

/// The body is in the filter, and there is no chunk left to carry it: Envoy lets no filter add one
/// before trailers.
pub struct BodyRestoreError;

impl From<redan_filter_api::Error> for BodyRestoreError {
    fn from(_: redan_filter_api::Error) -> Self {
        Self
    }
}

type Result<T> = std::result::Result<T, BodyRestoreError>;

impl BodyBuffer {
    pub fn new(direction: Direction) -> Self {
        Self {
            direction,
            host_limit: Some(usize::MAX),
            withholds: true,
            remaining: None,
            is_upgrade: false,
            in_host: 0,
            taken: Vec::new(),
            router: Router::Idle,
        }
    }

    /// Decides by a message's headers how much of its body may stay in the host. Returns whether the
    /// headers can wait for it, which they cannot if its first chunk has to go on.
    pub fn expect(&mut self, stream: &impl Stream, chosen: &Chosen, headers: &Headers) -> bool {
        let plan = chosen.plan();
        self.withholds = !chosen.binding().shadow;
        let length = (headers.get("content-length")).and_then(|text| str::from_utf8(text).ok());
        self.remaining = length.map(|text| text.parse().unwrap_or(usize::MAX));
        self.is_upgrade = length.is_some()
            && self.direction == Direction::Request
            && headers.get("upgrade").is_some();
        // Envoy leaves this header in only if the upstream is to answer it, and the body waits for that.
        let is_awaited = self.direction == Direction::Request && headers.get("expect").is_some();
        let holds_headers = plan.hold_headers && !is_awaited;
        let Some(buffer) = plan.host_buffer.map(|bytes| bytes as usize) else {
            return holds_headers;
        };
        let in_frames = || match self.direction {
            Direction::Request => {
                stream.attribute(Attribute::RequestProtocol).as_deref() == Some(b"HTTP/2")
            }
            Direction::Response => {
                (["transfer-encoding", "connection"].iter()).all(|name| headers.get(name).is_none())
            }
        };
        let (declares_trailers, assumed) = (
            headers.get("trailer").is_some(),
            plan.host_buffer_is_assumed,
        );
        // A body cannot be put back before trailers, and any HTTP/2 body may have some.
        self.host_limit = match self.remaining {
            Some(length) => (length <= buffer).then_some(length),
            None if !self.withholds => None,
            None if !in_frames() => (declares_trailers && assumed).then_some(usize::MAX),
            None if declares_trailers || assumed => Some(usize::MAX),
            None => buffer.checked_sub(FRAME),
        };
        holds_headers && self.host_limit.is_some()
    }

    /// The one rule on retries. A retry would send what waits in the host before its verdict, and
    /// the router would send it again after.
    pub fn may_wait_in_host(&mut self, stream: &impl Stream) -> bool {
        let (filter, key) = SENT_ONCE;
        if self.router == Router::MayRetry && stream.route_metadata(filter, key).is_some() {
            self.router = Router::SendsOnce;
        }
        self.router != Router::MayRetry
    }

    /// Call it whenever a request's headers go on before its body's verdict. A body that may need
    /// turns, or that trailers will follow, has to wait in the host, and so gives up its retries.
    pub fn headers_go_ahead(&mut self, stream: &impl Stream, exchange: &Exchange) {
        if self.router != Router::Idle {
            return;
        }
        let request = exchange.request();
        let is_long = || match self.remaining {
            Some(length) => length > MAX_RETRIED_LEN,
            // Over HTTP/3, the end of a GET can come after its headers.
            None => {
                !matches!(request.method(), b"GET" | b"HEAD")
                    || request.header("content-type").is_some()
            }
        };
        let has = |name| request.header(name).is_some();
        let forbid_retries = || stream.set_header(HeaderMap::Request, "x-envoy-max-retries", b"0");
        let is_sent_once = self.withholds
            && (is_long() || ["content-encoding", "trailer"].into_iter().any(has))
            && exchange.awaits_whole_body()
            && forbid_retries().is_ok();
        self.router = if is_sent_once {
            Router::SendsOnce
        } else {
            Router::MayRetry
        };
    }

    /// The request goes on, and only a compared policy reads its body.
    pub fn pass_through(&mut self) {
        (self.router, self.withholds, self.host_limit) = (Router::MayRetry, false, None);
    }

    /// Takes note of the `size` that the host has now, or with `None` of trailers.
    pub fn arrive(
        &mut self,
        stream: &impl Stream,
        size: Option<usize>,
        end_of_stream: bool,
    ) -> Arrived {
        if !end_of_stream && self.host_limit.is_some() && !self.may_wait_in_host(stream) {
            self.host_limit = None;
        }
        self.in_host = size.unwrap_or(self.in_host);
        let len = self.taken.len() + self.in_host;
        // Trailers may follow, so this may be the last chunk that can carry the body.
        let has_all = self.host_limit.is_none() && len > 0 && self.ends_after(len);
        Arrived {
            len,
            is_complete: end_of_stream || has_all,
        }
    }

    /// Keeps the body from going on.
    pub fn hold(&mut self, stream: &impl Stream) -> Result<HeldIn> {
        if self.taken.is_empty() && self.host_limit.is_some_and(|most| self.in_host <= most) {
            return Ok(HeldIn::Host);
        }
        let size = mem::take(&mut self.in_host);
        self.taken.extend(stream.body(self.direction, 0..size)?);
        if self.withholds && size > 0 {
            stream.replace_body(self.direction, size, &[])?;
        }
        Ok(HeldIn::Filter)
    }

    /// Puts what was taken in front of the current chunk, if there is one, and returns it.
    pub fn release(&mut self, stream: &impl Stream, has_chunk: bool) -> Result<Vec<u8>> {
        let taken = mem::take(&mut self.taken);
        let released = taken.len() + mem::take(&mut self.in_host);
        self.count(released);
        if released > 0 {
            // The limit was for the whole body, and says nothing of what remains.
            self.host_limit = None;
            if (self.direction, self.router) == (Direction::Request, Router::Idle) {
                self.router = Router::MayRetry;
            }
        }
        match (taken.is_empty() || !self.withholds, has_chunk) {
            (true, _) => {}
            (false, true) => stream.replace_body(self.direction, 0, &taken)?,
            (false, false) => return Err(BodyRestoreError),
        }
        Ok(taken)
    }

    /// Gives the host all of the body, and completes the copy of which `start` is what was taken.
    pub fn park(
        &mut self,
        stream: &impl Stream,
        start: &mut Vec<u8>,
        has_chunk: bool,
    ) -> Result<()> {
        let rest = stream.body(self.direction, 0..self.in_host)?;
        self.taken = mem::take(start);
        *start = match self.release(stream, has_chunk)? {
            taken if taken.is_empty() => rest,
            taken => [taken, rest].concat(),
        };
        Ok(())
    }

    pub fn withholds(&self) -> bool {
        self.withholds
    }

    /// Whether so many more bytes make the declared length.
    pub fn ends_after(&self, more: usize) -> bool {
        self.remaining == Some(more) && !self.is_upgrade
    }

    /// Counts bytes that will go on as the host has them.
    pub fn count(&mut self, size: usize) {
        self.remaining = self.remaining.map(|rest| rest.saturating_sub(size));
    }
}
