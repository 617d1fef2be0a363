//! Requests for numbered files of the origin, and what a cache must do with them.

use std::borrow::Cow;
use std::ops::Range;

use anyhow::{Result, ensure};
use fastrand::Rng;

use crate::check;
use crate::client::{Connection, Response};
use crate::origin::Origin;
use crate::proxy::Proxy;
use crate::through::{Script, Source};
use crate::workload::Request;

/// How many URLs are asked for again to learn whether a cache keeps or evicts.
const SAMPLE: usize = 100;
/// A store with fixed slots loses a few entries to collisions, whether it is full or not.
const STRAYS: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Asset {
    pub id: usize,
    pub size: usize,
}

impl Asset {
    /// Each visitor has other cookies and another browser.
    pub fn request(self, visitor: usize) -> Vec<u8> {
        let Self { id, size } = self;
        browser_get(&format!("{size}/assets/{id:08x}/bundle.css"), visitor)
    }
}

pub fn browser_get(path: &str, visitor: usize) -> Vec<u8> {
    let mut rng = Rng::with_seed(visitor as u64);
    Request::new(&mut rng, &format!("GET /{path}"), "", Vec::new()).to_bytes()
}

/// Assets of one size.
#[derive(Clone, Copy)]
pub struct Assets {
    pub size: usize,
    pub pattern: Pattern,
}

#[derive(Clone, Copy)]
pub enum Pattern {
    /// So many in rotation, all from the origin.
    Proxied(usize),
    /// So many in rotation. The first round fills the cache, and all later ones hit.
    Hits(usize),
    /// None twice, and Redan must say that it stores each.
    Misses,
}

impl Script for Assets {
    fn request(&self, index: usize) -> Cow<'_, [u8]> {
        let id = match self.pattern {
            Pattern::Proxied(distinct) | Pattern::Hits(distinct) => index % distinct,
            Pattern::Misses => index,
        };
        let size = self.size;
        Asset { id, size }.request(index).into()
    }

    fn check(&self, index: usize, response: &Response) -> Result<Source> {
        check::is_page(response, self.size)?;
        match self.pattern {
            Pattern::Hits(distinct) if index >= distinct => Ok(Source::Proxy),
            Pattern::Hits(_) | Pattern::Proxied(_) => Ok(Source::Origin),
            Pattern::Misses => {
                let status = response.header("cache-status").unwrap_or_default();
                let is_stored = status.split("; ").any(|member| member == "stored");
                ensure!(is_stored, "a miss was not stored: {status:?}");
                Ok(Source::Origin)
            }
        }
    }
}

/// Asks for one asset at a time, so that the origin's count tells who answered.
pub struct Probe<'a> {
    connection: Connection,
    origin: &'a Origin,
    sent: usize,
}

impl<'a> Probe<'a> {
    pub fn new(proxy: &Proxy, origin: &'a Origin) -> Result<Self> {
        Ok(Self {
            connection: Connection::open(proxy.address)?,
            origin,
            sent: 0,
        })
    }

    pub fn hits(&mut self, asset: Asset) -> Result<bool> {
        self.origin.take_received();
        self.sent += 1;
        let response = self.connection.exchange(&asset.request(self.sent))?;
        check::is_page(&response, asset.size)?;
        Ok(self.origin.take_received().requests == 0)
    }

    /// Whether the cache has begun to evict the first `sent` misses.
    pub fn finds_eviction(&mut self, size: usize, sent: usize) -> Result<bool> {
        Ok(self.misses_among(size, 0..sent)? > STRAYS)
    }

    /// Proves that the latest of `sent` misses were really stored.
    pub fn finds_latest(&mut self, size: usize, sent: usize) -> Result<()> {
        let missing = self.misses_among(size, sent - SAMPLE..sent)?;
        ensure!(
            missing <= STRAYS,
            "{missing} of the last {SAMPLE} misses are not in the cache"
        );
        Ok(())
    }

    fn misses_among(&mut self, size: usize, ids: Range<usize>) -> Result<usize> {
        let step = ids.len().div_ceil(SAMPLE);
        (ids.step_by(step))
            .map(|id| Ok(usize::from(!self.hits(Asset { id, size })?)))
            .sum()
    }
}
