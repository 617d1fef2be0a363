//! Gives a request's anomaly score to the upstream, and counts it.

use std::mem;
use std::rc::Rc;

use redan_engine::Exchange;
use redan_engine::anomaly::HEADER;
use redan_engine::condition::is_spelling_of;
use redan_engine::plan::Profile;
use redan_filter_api::{HeaderMap, Headers, Metric, Stream};

use crate::metrics::ANOMALY_SCORES;

const BANDS: usize = 10;

/// One request's. A profile has one to be cloned.
#[derive(Clone)]
pub struct Scoring {
    bands: Rc<[Metric; BANDS]>,
    have_headers_gone: bool,
}

impl Scoring {
    pub fn of(profile: &Profile) -> Option<Self> {
        profile.model.as_ref()?;
        let band =
            |index: usize| ANOMALY_SCORES.series(&[&profile.name, &(index * 10).to_string()]);
        Some(Self {
            bands: Rc::new(std::array::from_fn(band)),
            have_headers_gone: false,
        })
    }

    /// Call it whenever the request goes on. Headers that go ahead of their body get no score, as
    /// theirs alone would make a hostile body look usual.
    pub fn pass_on(&mut self, stream: &impl Stream, exchange: &Exchange) {
        if !mem::replace(&mut self.have_headers_gone, true)
            && let Some(score) = exchange.final_score()
        {
            let score = score.to_string();
            _ = stream.add_header(HeaderMap::Request, HEADER.as_bytes(), score.as_bytes());
        }
    }

    pub fn count(&self, stream: &impl Stream, exchange: &Exchange) {
        let band = |score: u8| self.bands.get(usize::from(score / 10).min(BANDS - 1));
        if let Some(band) = exchange.anomaly().and_then(|own| band(own.score)) {
            band.increment(stream);
        }
    }
}

/// Takes off a score that the client has sent, in any spelling that CGI would read as ours. False if
/// one is left.
pub fn remove_forged(stream: &impl Stream, headers: &Headers) -> bool {
    let names = headers.into_iter().map(|(name, _)| name);
    names
        .filter(|name| name.len() == HEADER.len() && is_spelling_of(HEADER, name))
        .all(|name| stream.remove_header(HeaderMap::Request, name).is_ok())
}
