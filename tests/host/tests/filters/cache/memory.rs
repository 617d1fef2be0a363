//! The budget holds.

use super::*;

const MIB: usize = 1 << 20;

#[test]
fn ten_times_the_budget_leaves_memory_capped_and_the_hot_key_hitting() {
    let proxy = start_with(&config(4));
    let (hot, page) = (Request::get("/hot"), fresh(vec![7; 32 << 10]));
    proxy.send(&hot, &page);
    proxy.send(&hot.clone().worker(1), &page);
    proxy.advance(secs(1));
    let before = proxy.memory_size(0) + proxy.memory_size(1);
    for n in 0..1280 {
        let cold = Request::get(format!("/cold/{n}")).worker(n % 2);
        proxy.send(&cold, &page);
        assert!(is_hit(&proxy, &cold));
        assert!(n % 10 != 0 || is_hit(&proxy, &hot), "after {n}");
    }
    let workers = proxy.memory_size(0) + proxy.memory_size(1) - before;
    let total = proxy.shared_bytes() + workers;
    assert!((3 * MIB..4 * MIB + MIB / 4).contains(&total), "{total}");
    assert!(proxy.metric("redan_cache_shared_bytes") <= 3 << 20);
    assert!(proxy.metric("redan_cache_evictions_total") > 1100);
}

#[test]
fn slow_responses_share_one_allowance_and_give_it_back() {
    let proxy = start_with(&config(4));
    let slow = fresh("").header("content-length", "300000").unfinished();
    let open = |n| {
        let stream = proxy.open(&Request::get(format!("/{n}")));
        stream.respond(&slow);
        stream
    };
    let streams: Vec<_> = (0..4).map(open).collect();
    assert_eq!(status(&streams[2].outcome()), "fwd=uri-miss; stored");
    assert_eq!(status(&streams[3].outcome()), "fwd=uri-miss; detail=busy");
    drop(streams);
    assert_eq!(status(&open(4).outcome()), "fwd=uri-miss; stored");
}

#[test]
fn an_endless_response_flows_without_growing_the_vm() {
    let proxy = start_with(&config(4));
    let before = proxy.memory_size(0);
    let endless = fresh("").chunks(vec![vec![0; 64 << 10]; 160]).unfinished();
    assert_eq!(
        proxy.send(&Request::get("/a"), &endless).client.body.len(),
        10 * MIB
    );
    assert!(proxy.memory_size(0) - before < 2 * MIB);
}

#[test]
fn a_smaller_budget_takes_effect_without_traffic() {
    let proxy = start();
    for n in 0..100 {
        proxy.send(&Request::get(format!("/{n}")), &fresh(vec![7; 32 << 10]));
    }
    assert!(proxy.shared_bytes() > 3 * MIB);
    proxy.reconfigure(config(1)).unwrap();
    assert!((MIB / 2..MIB).contains(&proxy.shared_bytes()));
}

#[test]
fn a_replaced_vm_gives_its_share_back() {
    let proxy = start_with(&config(4));
    let send = |path| proxy.send(&Request::get(path), &fresh(vec![7; 400 << 10]));
    send("/first");
    proxy.restart_worker(0);
    send("/second");
    assert!(!is_hit(&proxy, &Request::get("/second")));
    proxy.advance(secs(30));
    send("/second");
    assert!(is_hit(&proxy, &Request::get("/second")));
}

#[test]
fn a_scan_does_not_push_out_the_pages_in_use() {
    let proxy = start_with(&config(4));
    let page = fresh(vec![7; 16 << 10]);
    let hot = |n: usize| Request::get(format!("/hot/{n}")).worker(n % 2);
    for _ in 0..4 {
        for n in 0..60 {
            proxy.send(&hot(n), &page);
        }
        proxy.advance(secs(1));
    }
    // Five times the budget, with no hit in between: LRU would keep none of the sixty.
    for n in 0..1280 {
        proxy.send(&Request::get(format!("/scan/{n}")).worker(n % 2), &page);
    }
    assert!(proxy.metric(EVICTIONS) > 1000);
    assert_eq!((0..60).filter(|&n| is_hit(&proxy, &hot(n))).count(), 60);
}

#[test]
fn pages_that_come_into_use_replace_those_that_went_out_of_it() {
    let proxy = start_with(&config(4));
    let page = fresh(vec![7; 16 << 10]);
    for site in ["old", "new"] {
        let round = || {
            proxy.advance(secs(1));
            let send = |n| proxy.send(&Request::get(format!("/{site}/{n}")), &page);
            (0..140).filter(|&n| send(n).upstream.saw_nothing()).count()
        };
        let hits = [(); 6].map(|()| round());
        assert!(hits[5] >= 130, "{site}: {hits:?}");
    }
}

#[test]
fn urls_that_are_never_stored_leave_nothing_that_grows() {
    let proxy = start_with(&config(1));
    let personal = fresh("a").header("cache-control", "private");
    let visit = |urls: std::ops::Range<u32>| {
        for n in urls {
            proxy.send(&Request::get(format!("/{n}")), &personal);
            proxy.send(&Request::post(format!("/{n}"), "x"), &answer(204));
        }
        proxy.memory_size(0)
    };
    assert_eq!(visit(0..500), visit(500..3000));
    assert!(proxy.shared_bytes() < MIB);
}
