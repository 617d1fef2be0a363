//! A large hit on its way at the client's pace. See [`redan_http::pacing`].

use std::rc::{Rc, Weak};

use redan_cache_core::Hit;
use redan_filter_api::{Direction, HeaderMap, Runtime, Stream};
use redan_http::pacing::{HEADER, MAX_UNPACED_LEN, NODE_MARK, Progress};

const USUAL_ALLOWANCE: u64 = 256 << 20;

/// The bodies that one worker keeps alive for their readers. Each counts once, however many read it.
#[derive(Default)]
pub struct PacedBodies(Vec<Weak<PacedBody>>);

struct PacedBody {
    address: usize,
    len: usize,
}

pub struct PacedHit {
    pub hit: Hit,
    progress: Progress,
    _body: Rc<PacedBody>,
}

pub fn suits<S: Stream>(stream: &S, hit: &Hit) -> bool {
    hit.body().len() > MAX_UNPACED_LEN
        && (S::STREAMS_REPLIES || stream.node_metadata(NODE_MARK).is_some())
}

/// Anything but the pacer's response is an error.
pub fn is_from_pacer(stream: &impl Stream) -> bool {
    (stream.header(HeaderMap::Response, HEADER)).is_some_and(|mark| !mark.is_empty())
}

impl PacedBodies {
    /// Leads the request to the pacer, if the host needs that. `None` if this worker keeps too many
    /// bodies already.
    pub fn begin<S: Stream>(&mut self, stream: &S, hit: Hit) -> Option<PacedHit> {
        let body = self.keep(stream, hit.stored_body())?;
        if !S::STREAMS_REPLIES {
            (stream.add_header(HeaderMap::Request, HEADER.as_bytes(), b"1")).ok()?;
        }
        Some(PacedHit {
            hit,
            progress: Progress::default(),
            _body: body,
        })
    }

    fn keep(&mut self, host: &impl Runtime, body: &[u8]) -> Option<Rc<PacedBody>> {
        self.0.retain(|kept| kept.strong_count() > 0);
        let (address, len) = (body.as_ptr().addr(), body.len());
        let kept = || self.0.iter().filter_map(Weak::upgrade);
        if let Some(same) = kept().find(|kept| kept.address == address) {
            return Some(same);
        }
        let total: u64 = kept().map(|kept| kept.len as u64).sum();
        if total >= host.memory_allowance().unwrap_or(USUAL_ALLOWANCE) {
            return None;
        }
        let new = Rc::new(PacedBody { address, len });
        self.0.push(Rc::downgrade(&new));
        Some(new)
    }
}

impl PacedHit {
    pub fn replace_filler(&mut self, stream: &impl Stream, size: usize) {
        let body = self.hit.body();
        let part = body.get(self.progress.advance(size, body.len()));
        let _ = stream.replace_body(Direction::Response, size, part.unwrap_or_default());
    }
}
