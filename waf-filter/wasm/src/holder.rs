//! Where a body waits for its verdict.
//!
//! Envoy answers 413 or 500 itself when a paused body outgrows its buffer, which is 32 KiB in some
//! gateways. So a body that may not fit moves into the VM: each chunk goes on empty, and the chunk
//! that brings the verdict carries them all. The headers go ahead then, but no byte of the body.

use std::mem;

use redan_engine::plan::Chosen;
use redan_engine::{Exchange, SENT_ONCE, Step};
use redan_filter_support::{Body, HeaderMap, Headers, Property, route_metadata};

/// The most that Envoy takes in one HTTP/2 frame. An HTTP/1 chunk can fill the buffer alone.
const FRAME: usize = 16 << 10;

/// No body of this length needs turns, unless it is compressed.
const MAX_LIGHT_LEN: usize = 32 << 10;

pub struct Holder {
    side: Body,
    /// The most that may stay in the host, if any may.
    stays: Option<usize>,
    /// In shadow mode nothing will be refused, so the VM takes a copy and the body goes on.
    withholds: bool,
    /// How much more the declared length announces.
    remaining: Option<usize>,
    in_host: usize,
    /// What came before that.
    pub taken: Vec<u8>,
    /// Whether the headers, or more, have gone on.
    is_under_way: bool,
    /// Whether the router has been told not to retry.
    is_sent_once: bool,
}

/// The body is in the VM, and there is no chunk left to carry it: Envoy lets no filter add one
/// before trailers.
pub struct Stranded;

impl Holder {
    pub fn new(side: Body) -> Self {
        Self {
            side,
            stays: Some(usize::MAX),
            withholds: true,
            remaining: None,
            in_host: 0,
            taken: Vec::new(),
            is_under_way: false,
            is_sent_once: false,
        }
    }

    /// Decides by a message's headers how much of its body may stay in the host.
    pub fn expect(&mut self, chosen: &Chosen, headers: &Headers) {
        self.withholds = !chosen.binding().shadow;
        let length = (headers.get("content-length")).and_then(|text| str::from_utf8(text).ok());
        self.remaining = length.map(|text| text.parse().unwrap_or(usize::MAX));
        let Some(buffer) = chosen.plan().host_buffer.map(|bytes| bytes as usize) else {
            return;
        };
        let in_frames = || match self.side {
            Body::Request => Property::REQUEST_PROTOCOL.get().as_deref() == Some(b"HTTP/2"),
            Body::Response => {
                (["transfer-encoding", "connection"].iter()).all(|name| headers.get(name).is_none())
            }
        };
        let (declares_trailers, assumed) = (
            headers.get("trailer").is_some(),
            chosen.plan().host_buffer_is_assumed,
        );
        // A body cannot be put back before trailers, and any HTTP/2 body may have some.
        self.stays = match self.remaining {
            Some(length) => (length <= buffer).then_some(length),
            None if !self.withholds => None,
            None if !in_frames() => (declares_trailers && assumed).then_some(usize::MAX),
            None if declares_trailers || assumed => Some(usize::MAX),
            None => buffer.checked_sub(FRAME),
        };
    }

    /// Headers cannot wait for a body that does not stay, because its first chunk would wait too.
    pub fn for_headers(&self, step: Step) -> Step {
        match step {
            Step::Hold if self.stays.is_none() => Step::Release,
            _ => step,
        }
    }

    /// Takes note of what the host has now, or of trailers. Gives the size of all that waits, and
    /// whether the body is complete.
    pub fn arrive(&mut self, size: Option<usize>, end_of_stream: bool) -> (usize, bool) {
        self.in_host = size.unwrap_or(self.in_host);
        let held = self.taken.len() + self.in_host;
        // Trailers may follow, so this may be the last chunk that can carry the body.
        let complete = self.stays.is_none() && self.remaining == Some(held);
        (held, end_of_stream || complete)
    }

    /// Keeps the body from going on, and says what the host is to do with the chunk.
    pub fn hold(&mut self) -> Result<Step, Stranded> {
        // A retry would send the part that waits in the host.
        let is_partial = self.remaining.is_some_and(|length| self.in_host < length);
        if is_partial && self.side == Body::Request && self.is_under_way && !self.is_sent_once {
            self.stays = None;
        }
        if self.taken.is_empty() && self.stays.is_some_and(|most| self.in_host <= most) {
            return Ok(Step::Hold);
        }
        let size = mem::take(&mut self.in_host);
        self.taken
            .extend(self.side.read(0..size).map_err(|_| Stranded)?);
        if self.withholds && size > 0 {
            self.side.replace(size, &[]).map_err(|_| Stranded)?;
        }
        Ok(Step::Release)
    }

    /// Call it whenever the headers may go on before the body's verdict. A body that may need turns
    /// then gives up its retries. See [`Self::can_park`].
    pub fn send_ahead(&mut self, exchange: &Exchange) {
        if mem::replace(&mut self.is_under_way, true) || !self.withholds {
            return;
        }
        let request = exchange.request();
        let is_long = match self.remaining {
            Some(length) => length > MAX_LIGHT_LEN,
            // Over HTTP/3, the end of a GET can come after its headers.
            None => {
                !matches!(request.method(), b"GET" | b"HEAD")
                    || request.header("content-type").is_some()
            }
        };
        self.is_sent_once = (is_long || request.header("content-encoding").is_some())
            && exchange.awaits_whole_body()
            && HeaderMap::Request.set("x-envoy-max-retries", b"0").is_ok();
    }

    /// The headers go on, and only a policy on trial reads the body.
    pub fn note_passed(&mut self) {
        (self.is_under_way, self.withholds) = (true, false);
    }

    /// A parked body goes to the buffer from which the router retries. A retry would send it before
    /// its verdict, and what the router keeps there would be sent again after it.
    pub fn can_park(&self) -> bool {
        let (filter, key) = SENT_ONCE;
        !self.is_under_way
            || self.is_sent_once
            || self.side == Body::Response
            || route_metadata(filter, key).is_some()
    }

    pub fn withholds(&self) -> bool {
        self.withholds
    }

    /// Gives the host all of the body, and completes the copy of which `start` is what was taken.
    pub fn park(&mut self, start: &mut Vec<u8>, has_chunk: bool) -> Result<(), Stranded> {
        let rest = self.side.read(0..self.in_host).map_err(|_| Stranded)?;
        self.taken = mem::take(start);
        *start = match self.put_back(has_chunk)? {
            taken if taken.is_empty() => rest,
            taken => [taken, rest].concat(),
        };
        Ok(())
    }

    /// Whether so many more bytes make the declared length.
    pub fn ends_after(&self, more: usize) -> bool {
        self.remaining == Some(more)
    }

    /// Counts bytes that will go on as the host has them.
    pub fn count(&mut self, size: usize) {
        self.remaining = self.remaining.map(|rest| rest.saturating_sub(size));
    }

    /// Puts what was taken in front of the current chunk, if there is one.
    pub fn release(&mut self, has_chunk: bool) -> Result<(), Stranded> {
        self.put_back(has_chunk).map(drop)
    }

    fn put_back(&mut self, has_chunk: bool) -> Result<Vec<u8>, Stranded> {
        let taken = mem::take(&mut self.taken);
        let released = taken.len() + mem::take(&mut self.in_host);
        self.count(released);
        // For the same reason as in `can_park`, no chunk can wait in the host from now on.
        if released > 0 {
            (self.stays, self.is_under_way) = (None, true);
        }
        match (taken.is_empty() || !self.withholds, has_chunk) {
            (true, _) => {}
            (false, true) => self.side.replace(0, &taken).map_err(|_| Stranded)?,
            (false, false) => return Err(Stranded),
        }
        Ok(taken)
    }
}
