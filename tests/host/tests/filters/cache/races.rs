//! Workers run at the same time. Here one is stopped before each of its accesses to shared data in
//! turn, while another does a whole request.

use std::rc::Rc;

use super::*;

type Action = fn(&Proxy);
/// Calls its second argument where the race may start.
type Victim = fn(&Proxy, &dyn Fn());

fn get(worker: usize) -> Request {
    Request::get("/a").worker(worker)
}

fn page(version: &str) -> Response {
    fresh(version.repeat(100))
        .header("etag", format!("\"{version}\""))
        .header("content-type", "text/css")
        .header("surrogate-key", "red")
}

/// Takes what the cache has, without waiting for the worker that is stopped.
fn stored(proxy: &Proxy, worker: usize) -> Option<String> {
    let request = get(worker).header("cache-control", "only-if-cached, max-stale");
    let got = probe(proxy, &request);
    let version = got.header("etag")?.trim_matches('"');
    assert_eq!(
        got.text(),
        version.repeat(100),
        "a body under another's head"
    );
    Some(version.to_owned())
}

fn reload(proxy: &Proxy, worker: usize, response: &Response) {
    proxy.send(&get(worker).header("cache-control", "no-cache"), response);
}

/// What worker 0 is doing, after what preparation. All of it is about the version `old`.
const VICTIMS: [(&str, Action, Victim); 5] = [
    (
        "a first store",
        |_| {},
        |p, start| complete(p, start, &page("old")),
    ),
    ("a replacement", stale, |p, start| {
        complete(p, start, &page("old"))
    }),
    ("a revalidation", stale, |p, start| {
        complete(p, start, &answer(304))
    }),
    ("a first hit", warm, hit),
    ("a hit after another's purge", purge_another, hit),
];

/// The race starts only now, since a fetch that begins after a purge may be stored.
fn complete(proxy: &Proxy, start: &dyn Fn(), response: &Response) {
    let stream = proxy.open(&get(0));
    start();
    stream.respond(response);
}

fn hit(proxy: &Proxy, start: &dyn Fn()) {
    start();
    stored(proxy, 0);
}

fn warm(proxy: &Proxy) {
    proxy.send(&get(0), &page("old"));
}

fn stale(proxy: &Proxy) {
    warm(proxy);
    proxy.advance(secs(61));
}

fn purge_another(proxy: &Proxy) {
    warm(proxy);
    proxy.send(
        &purge_request("/").header("cache-tag", "blue"),
        &answer(405),
    );
}

/// Runs `rival` at each point of each victim, and then `check`.
fn race(rival: Action, check: impl Fn(&Proxy, &str)) {
    for (name, prepare, victim) in VICTIMS {
        for point in 0.. {
            let proxy = Rc::new(start_profile(json!({})));
            prepare(&proxy);
            victim(&proxy, &|| {
                let other = proxy.clone();
                proxy.interrupt(point, move || rival(&other));
            });
            if proxy.cancel_interruption() {
                assert!(point > 1, "{name} was never interrupted");
                break;
            }
            check(&proxy, &format!("{name}, at access {point}"));
        }
    }
}

#[test]
fn a_purge_at_any_moment_removes_what_was_fetched_before_it() {
    let by_url: Action = |p| _ = p.send(&purge_request("/a").worker(1), &answer(405));
    let by_tag: Action = |p| {
        let request = purge_request("/").header("cache-tag", "red");
        p.send(&request.worker(1), &answer(405));
    };
    for rival in [by_url, by_tag] {
        race(rival, |proxy, moment| {
            assert_eq!(
                [stored(proxy, 0), stored(proxy, 1)],
                [None, None],
                "{moment}"
            );
        });
    }
}

#[test]
fn two_stores_at_once_leave_one_whole_response_or_none() {
    let rival: Action = |p| {
        reload(p, 1, &page("new"));
        stored(p, 1);
    };
    race(rival, |proxy, moment| {
        let seen = [0, 1].map(|worker| stored(proxy, worker));
        assert!(
            seen[0] == seen[1] || seen.contains(&None),
            "{moment}: {seen:?}"
        );
        reload(proxy, 0, &page("last"));
        assert_eq!(stored(proxy, 1).as_deref(), Some("last"), "{moment}");
        proxy.send(&purge_request("/a"), &answer(405));
        assert_eq!(proxy.metric("redan_cache_shared_bytes"), 0, "{moment}");
    });
}
