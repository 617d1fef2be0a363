//! The module in an Envoy that `redan` did not configure, where it refreshes in line.

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::*;
use crate::foreign::{Foreign, Layout, filter};
use redan_harness::{get, until};
use serde_json::{Value, json};

const COVERED: (&str, &str) = ("cache-control", "max-age=2, stale-if-error=600");
const TEXT: (&str, &str) = ("content-type", "text/plain");

/// An Envoy with these filters, then the cache.
async fn start(filters: Vec<Value>, config: Value, origin: &Origin) -> (Foreign, SocketAddr) {
    let mut layout = Layout::new(origin);
    layout.filters = filters;
    layout.plugin(redan_modules::CACHE, &config.to_string());
    let foreign = layout.start().await;
    let address = foreign.address;
    (foreign, address)
}

#[tokio::test]
async fn it_revalidates_covers_errors_and_purges_for_the_bearer_of_its_token() {
    let failing = Arc::new(AtomicBool::new(false));
    let fails = failing.clone();
    let origin = origin(move |seen| match seen.target.split('/').nth(1).unwrap() {
        "validated" => validating(&seen, image()),
        "fresh" => answer(&[FRESH, ("cache-tag", &seen.target[7..])], ""),
        "empty" if fails.load(SeqCst) => with_status(500, answer(&[], "")),
        _ if fails.load(SeqCst) => with_status(503, answer(&[("x-error", "1")], "down")),
        _ => answer(&[COVERED, TEXT], image()),
    })
    .await;
    let hash = token_hash();
    let (_envoy, address) = start(vec![], json!({"purge_token_sha256": hash}), &origin).await;
    let get = async |path| get(address, path).await;

    let misses = async || {
        let mut missed = Vec::new();
        for path in ["/fresh/a", "/fresh/ab", "/fresh/c"] {
            missed.extend((!is_hit(&get(path).await)).then_some(&path[7..]));
        }
        missed
    };
    misses().await;
    for (headers, status, expected) in [
        (&[][..], 401, &[][..]),
        (&[("authorization", "Bearer barley")], 401, &[]),
        (&[TOKEN], 200, &["a"]),
        (&[TOKEN, ("redan-purge", "prefix")], 200, &["a", "ab"]),
        (&[TOKEN, ("cache-tag", "c")], 200, &["c"]),
        (&[TOKEN, ("redan-purge", "all")], 200, &["a", "ab", "c"]),
    ] {
        let reply = send(address, request("PURGE", "/fresh/a", headers, "")).await;
        assert_eq!((reply.status, &misses().await[..]), (status, expected));
    }
    assert!(origin.seen().iter().all(|seen| seen.method == "GET"));

    for path in ["/validated", "/covered", "/empty", "/unreachable"] {
        get(path).await;
    }
    failing.store(true, SeqCst);
    outlive_brief().await;
    let revalidated = get("/validated").await;
    assert_eq!(status(&revalidated), REVALIDATED);
    assert_eq!(revalidated.header("content-type"), Some("text/plain"));
    let (hit, covered) = (get("/validated").await, get("/covered").await);
    assert!(is_hit(&hit) && covered.header("x-error").is_none());
    let empty = get("/empty").await;
    drop(origin);
    until("Envoy's own error", async || {
        get("/new").await.text() != "down"
    })
    .await;
    for reply in [revalidated, hit, covered, empty, get("/unreachable").await] {
        assert!(
            reply.status == 200 && reply.body == image(),
            "{:?}",
            reply.headers
        );
    }
}

/// The body as a client that honours `Content-Encoding` reads it.
fn decoded(reply: &Reply) -> Vec<u8> {
    if reply.header("content-encoding").is_none() {
        return reply.body.to_vec();
    }
    let mut plain = Vec::new();
    (flate2::read::GzDecoder::new(&reply.body[..]).read_to_end(&mut plain)).unwrap();
    plain
}

#[tokio::test]
async fn behind_envoys_compressor_each_client_gets_what_it_can_read() {
    let failing = Arc::new(AtomicBool::new(false));
    let fails = failing.clone();
    let origin = origin(move |seen| match seen.target.starts_with("/validated") {
        true => validating(&seen, image()),
        _ if fails.load(SeqCst) => with_status(503, answer(&[TEXT], "down".repeat(50))),
        _ => answer(&[COVERED, TEXT], image()),
    })
    .await;
    let gzip = "type.googleapis.com/envoy.extensions.compression.gzip.compressor.v3.Gzip";
    let library = json!({"compressor_library": {"name": "gzip", "typed_config": {"@type": gzip}}});
    let compressor = filter("http.compressor.v3.Compressor", library);
    let (_envoy, address) = start(vec![compressor], json!({}), &origin).await;

    // Each path is filled by one kind of client, and first asked for again by one kind.
    for stale in [false, true] {
        if stale {
            failing.store(true, SeqCst);
            outlive_brief().await;
        }
        for kind in ["validated", "covered"] {
            for firsts in [[false, false], [false, true], [true, false], [true, true]] {
                let path = format!("/{kind}/{}/{}", firsts[0], firsts[1]);
                let first = firsts[usize::from(stale)];
                for reads_gzip in [first, !first] {
                    let accepted = [("accept-encoding", "gzip")];
                    let reply = get_with(address, &path, &accepted[..reads_gzip.into()]).await;
                    let shown = format!("{path}, gzip {reads_gzip}: {:?}", reply.headers);
                    assert!(reply.status == 200 && decoded(&reply) == image(), "{shown}");
                    let packed = reply.header("content-encoding").is_some();
                    assert!(reads_gzip || !packed, "{shown}");
                    assert!(stale || packed == reads_gzip, "{shown}");
                    assert!(stale || is_hit(&reply) == (reads_gzip != first), "{shown}");
                }
            }
        }
    }
}
