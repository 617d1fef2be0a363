//! The request headers that a peer is not believed on.
//!
//! CGI-style servers turn punctuation in a name into `_`, so `x_real.ip` is `x-real-ip` to them.

use redan_config::{NEVER_TRUSTED, PROXY_ONLY};

use super::Peer;

const PUNCTUATION: &str = "[[:punct:]]";
const PUNCTUATION_BUT_DASH: &str = "[^-[:^punct:]]";

/// Headers that Envoy settles in their proper spelling. A proxy would pass on any other unchecked.
const SETTLED: [&str; 4] = [
    "x-forwarded-for",
    "x-forwarded-proto",
    "x-request-id",
    "early-data",
];

/// An expression for the names to remove.
pub fn names(peer: Peer<'_>) -> String {
    let untrusted = match peer {
        Peer::Client => &[NEVER_TRUSTED, PROXY_ONLY][..],
        // Not every proxy sets it, and then it is the client's.
        Peer::ProxyByCount(_) => &[NEVER_TRUSTED, "x-request-id"],
        Peer::ProxyByNetwork(_) => &[NEVER_TRUSTED],
    };
    let patterns = untrusted.iter().copied().map(any_spelling);
    let patterns = patterns.chain(SETTLED.into_iter().flat_map(misspellings));
    patterns.collect::<Vec<_>>().join("|")
}

fn any_spelling(pattern: &str) -> String {
    pattern.replace('-', PUNCTUATION)
}

/// One expression for each dash that can be the first to be written otherwise.
fn misspellings(name: &str) -> impl Iterator<Item = String> {
    name.match_indices('-').map(|(dash, _)| {
        let (before, after) = (&name[..dash], any_spelling(&name[dash + 1..]));
        format!("{before}{PUNCTUATION_BUT_DASH}{after}")
    })
}
