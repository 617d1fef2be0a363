//! Sending a large body from a Wasm filter no faster than the client reads.
//!
//! A filter's own reply goes into Envoy's buffer whole, and no filter learns how full that is. But
//! Envoy stops reading from an upstream while it is full. So the request goes to a listener inside
//! Envoy, the pacer, which answers with filler. The filter swaps each piece of that for the same
//! share of the real body.

use std::ops::Range;

/// The key in a node's metadata that says that its bootstrap has the pacer.
pub const NODE_MARK: &str = "redan_pacer";
/// Leads a request to the pacer, and comes back on its response.
pub const HEADER: &str = "x-redan-paced";
/// Response headers that the pacer takes from the request, where each follows [`HEADER`] and a dash.
/// The route then edits them as it would those of a filter's own reply.
pub const REFLECTED: [&str; 7] = [
    "accept-ranges",
    "cache-control",
    "content-encoding",
    "content-range",
    "content-type",
    "etag",
    "vary",
];

/// Envoy reads 16 KiB at a time, so a body goes in 24 pieces. More filler would make the pieces
/// smaller, but waits in memory itself.
pub const FILLER_LEN: usize = 24 * (16 << 10);
/// A smaller body takes less memory whole.
pub const MAX_UNPACED_LEN: usize = 1 << 20;

/// How far a body has come.
#[derive(Debug, Default)]
pub struct Progress {
    filler: usize,
}

impl Progress {
    /// The part of a body of `len` bytes that takes the place of so much more filler.
    pub fn advance(&mut self, filler: usize, len: usize) -> Range<usize> {
        let share = |filler: usize| (len as u64 * filler as u64 / FILLER_LEN as u64) as usize;
        let before = self.filler;
        self.filler = before.saturating_add(filler).min(FILLER_LEN);
        share(before)..share(self.filler)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_make_the_body_however_the_filler_is_cut() {
        for len in [MAX_UNPACED_LEN + 1, 8_000_003, u32::MAX as usize] {
            for piece in [1, 4093, 16_384, FILLER_LEN] {
                let (mut progress, mut sent) = (Progress::default(), 0);
                for _ in 0..FILLER_LEN.div_ceil(piece) {
                    let part = progress.advance(piece, len);
                    assert_eq!(part.start, sent);
                    sent = part.end;
                }
                assert_eq!(sent, len);
            }
        }
    }
}
