//! Concurrent misses make one fetch, and nobody waits for ever.

use super::*;

const TIMEOUT: Duration = Duration::from_secs(5);
const TICK: Duration = Duration::from_millis(250);

/// A leader on worker 0, and others that wait for it on both workers.
fn burst(proxy: &Proxy, waiters: usize) -> (Stream<'_>, Vec<Stream<'_>>) {
    let open = |n| proxy.open(&Request::get("/a").worker(n % 2));
    let (leader, waiters) = (open(0), (1..=waiters).map(open).collect::<Vec<_>>());
    assert!(is_upstream(&leader) && waiters.iter().all(is_waiting));
    (leader, waiters)
}

/// Takes out the one waiter that has gone upstream.
#[track_caller]
fn successor<'a>(waiters: &mut Vec<Stream<'a>>) -> Stream<'a> {
    let mut upstream: Vec<_> = waiters.extract_if(.., |w| is_upstream(w)).collect();
    assert_eq!(upstream.len(), 1);
    upstream.remove(0)
}

#[track_caller]
fn assert_collapsed(waiters: &[Stream<'_>], body: &str) {
    for outcome in waiters.iter().map(Stream::outcome) {
        assert!(outcome.upstream.saw_nothing() && outcome.client.is_complete());
        assert_eq!(outcome.text(), body);
        assert!(status(&outcome).ends_with("; collapsed"), "{outcome:?}");
    }
}

#[test]
fn fifty_requests_over_two_workers_make_one_fetch() {
    let proxy = start();
    let (leader, waiters) = burst(&proxy, 49);
    leader.response_headers(&fresh("").unfinished());
    assert_eq!(leader.response_chunk("one ").outcome().text(), "one ");
    assert!(waiters.iter().all(is_waiting));
    leader.end_response("two");
    assert_collapsed(&waiters, "one two");
    assert_eq!(status(&waiters[0].outcome()), "fwd=uri-miss; collapsed");
    let counted = ["hit", "miss", "bypass", "collapsed"]
        .map(|outcome| proxy.metric(&format!("redan_cache_requests_total.outcome.{outcome}")));
    assert_eq!(counted.iter().sum::<u64>(), 50, "{:?}", proxy.metrics());
}

#[test]
fn each_waiter_gets_the_answer_to_its_own_question() {
    let (proxy, get) = (start(), || Request::get("/a"));
    let leader = proxy.open(&get());
    let waiters = [get().header("if-none-match", "\"1\""), get().worker(1)].map(|r| proxy.open(&r));
    leader.respond(&fresh("page").header("etag", "\"1\""));
    let got = waiters.map(Stream::close);
    assert_eq!((got[0].status(), &*got[0].text()), (304, ""));
    assert_eq!((got[1].status(), &*got[1].text()), (200, "page"));
    assert_eq!(got[1].header("content-type"), None);
}

#[test]
fn when_the_leader_leaves_one_waiter_takes_over() {
    for sent in [None, Some(fresh("half").unfinished())] {
        let proxy = start();
        let (leader, mut waiters) = burst(&proxy, 6);
        sent.inspect(|response| _ = leader.respond(response));
        drop(leader);
        drop(successor(&mut waiters));
        successor(&mut waiters).respond(&fresh("whole"));
        assert_collapsed(&waiters, "whole");
    }
}

#[test]
fn waiters_that_leave_do_not_disturb_the_rest() {
    let proxy = start();
    let (leader, mut waiters) = burst(&proxy, 6);
    proxy.delay_notifications(true);
    waiters.drain(..2);
    leader.respond(&fresh("a"));
    waiters.drain(..2);
    proxy.delay_notifications(false);
    assert_collapsed(&waiters, "a");
}

#[test]
fn a_silent_leader_is_replaced_when_its_time_is_up() {
    let proxy = start();
    let (_leader, mut waiters) = burst(&proxy, 6);
    proxy.advance(TIMEOUT - TICK);
    assert!(waiters.iter().all(is_waiting));
    proxy.advance(2 * TICK);
    successor(&mut waiters).respond(&fresh("a"));
    assert_collapsed(&waiters, "a");
}

#[test]
fn nobody_waits_longer_than_three_timeouts() {
    let proxy = start();
    let (_leader, waiters) = burst(&proxy, 20);
    proxy.advance(3 * TIMEOUT - TICK);
    assert_eq!(waiters.iter().filter(|w| is_upstream(w)).count(), 2);
    proxy.advance(2 * TICK);
    assert!(waiters.iter().all(is_upstream));
}

#[test]
fn a_late_notification_costs_a_tick_at_most() {
    let proxy = start();
    let (leader, waiters) = burst(&proxy, 4);
    proxy.delay_notifications(true);
    leader.respond(&fresh("a"));
    proxy.advance(TICK);
    assert_collapsed(&waiters, "a");
}

#[test]
fn an_uncacheable_response_releases_all_at_its_headers_and_the_next_burst_does_not_wait() {
    for (name, value) in [
        ("cache-control", "private"),
        ("cache-control", "no-store"),
        ("set-cookie", "id=1"),
        ("content-type", "text/event-stream"),
        ("vary", "*"),
    ] {
        let proxy = start();
        let (leader, waiters) = burst(&proxy, 6);
        let own = |n: usize| fresh(n.to_string()).header(name, value);
        leader.response_headers(&own(99));
        for (n, waiter) in waiters.iter().enumerate() {
            assert_eq!(waiter.respond(&own(n)).outcome().text(), n.to_string());
        }
        let next = [0, 1, 0].map(|worker| proxy.open(&Request::get("/a").worker(worker)));
        assert!(next.iter().all(is_upstream), "{name}: {value}");
    }
}

#[test]
fn a_url_that_becomes_cacheable_is_stored_and_collapses_again() {
    let (proxy, request) = (start(), Request::get("/a"));
    proxy.send(&request, &controlled("mine", "private"));
    proxy.send(&request, &controlled("a", "max-age=1"));
    assert!(is_hit(&proxy, &request));
    proxy.advance(secs(2));
    let (leader, waiters) = burst(&proxy, 2);
    leader.respond(&fresh("b"));
    assert_collapsed(&waiters, "b");
}

#[test]
fn a_body_that_outgrows_the_limit_releases_the_waiters() {
    let proxy = start_profile(json!({"max_object_kb": 1}));
    let (leader, waiters) = burst(&proxy, 4);
    leader.respond(&fresh([7; 2000]).chunked(500).unfinished());
    assert!(waiters.iter().all(is_upstream));
}

#[test]
fn a_waiter_for_another_variant_fetches_its_own() {
    let proxy = start();
    let open = |language| proxy.open(&Request::get("/a").header("accept-language", language));
    let page = |language| fresh(language).header("vary", "accept-language");
    let (leader, same) = (open("de"), [open("de")]);
    let mut others = vec![open("fr"), open("fr"), open("fr")];
    leader.respond(&page("de"));
    assert_collapsed(&same, "de");
    successor(&mut others).respond(&page("fr"));
    assert_collapsed(&others, "fr");
}

#[test]
fn a_waiter_never_gets_an_authorized_leaders_page() {
    let proxy = start();
    let leader = proxy.open(&Request::get("/a").header("authorization", "Bearer a"));
    let other = proxy.open(&Request::get("/a").worker(1));
    leader.respond(&fresh("mine"));
    assert_eq!(other.respond(&fresh("yours")).outcome().text(), "yours");
}

#[test]
fn waiters_are_woken_across_new_configurations_and_new_vms() {
    let proxy = start();
    let (leader, mut waiters) = burst(&proxy, 2);
    proxy.reconfigure(config(65)).unwrap();
    waiters.push(proxy.open(&Request::get("/a")));
    proxy.reconfigure(config(66)).unwrap();
    proxy.restart_worker(1);
    waiters.push(proxy.open(&Request::get("/a").worker(1)));
    leader.respond(&fresh("a"));
    assert_collapsed(&waiters, "a");
}

#[test]
fn different_urls_and_a_timeout_of_zero_do_not_wait() {
    let proxy = start();
    let streams: Vec<_> = (0..200)
        .map(|n| proxy.open(&Request::get(format!("/{n}"))))
        .collect();
    assert!(streams.iter().all(is_upstream));
    let proxy = start_profile(json!({"collapse_timeout_secs": 0}));
    let streams = [0, 1].map(|worker| proxy.open(&Request::get("/a").worker(worker)));
    assert!(streams.iter().all(is_upstream));
}

/// Sends enough of a body that a pause after it may be the client's.
fn pause(proxy: &Proxy, leader: &Stream<'_>) {
    leader.respond(&fresh([7; 64 << 10]).unfinished());
    proxy.advance(3 * TICK);
}

#[test]
fn a_paused_fetch_is_replaced_once() {
    let proxy = start();
    let (leader, mut waiters) = burst(&proxy, 4);
    pause(&proxy, &leader);
    let second = successor(&mut waiters);
    pause(&proxy, &second);
    assert!(waiters.iter().all(is_waiting));
}

#[test]
fn a_fetch_that_paused_before_the_others_came_is_replaced_once_too() {
    let proxy = start();
    let first = proxy.open(&Request::get("/a"));
    pause(&proxy, &first);
    let (second, waiters) = burst(&proxy, 4);
    pause(&proxy, &second);
    assert!(waiters.iter().all(is_waiting));
    second.end_response("");
    assert!(
        waiters
            .iter()
            .all(|w| w.outcome().client.body == [7; 64 << 10])
    );
}
