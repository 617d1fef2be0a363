//! The request headers that a peer is not believed on.
//!
//! CGI-style servers turn punctuation in a name into `_`, so `x_real.ip` is `x-real-ip` to them.

use super::Peer;

const PUNCTUATION: &str = "[[:punct:]]";
const PUNCTUATION_BUT_DASH: &str = "[^-[:^punct:]]";

/// Headers that steer Envoy or our filters, that make an application serve another path than the
/// routed one, or that tell of a certificate which only we can have seen.
const NEVER_TRUSTED: &str = "x-(?:(?:envoy|redan)-.*|(?:original|rewrite)-url|\
    client-cert-fingerprint|forwarded-client-cert)";

/// Headers with which a proxy describes the original request. An application builds links from
/// them, and a cache would pass those links on to other users.
const PROXY_ONLY: &str = "forwarded|x-(?:real-ip|host|original-host|url-scheme|\
    forwarded-(?:host|server|proto|protocol|scheme|ssl|port|prefix|path|uri))";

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
