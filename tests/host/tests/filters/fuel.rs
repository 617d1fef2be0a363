//! What ordinary requests cost, counted in Wasm instructions and in calls to the host. Neither
//! depends on the machine's speed.
//!
//! A budget is about a tenth above its cost. Lower it after a gain; `--nocapture` shows the costs.

use fastrand::Rng;
use redan_compiler::Folder;
use redan_host::{Proxy, Request, Response};
use serde_json::{Value, json};

const WARM_UP: u64 = 300;
const COUNTED: u64 = 100;

/// The budget is of a request's mean fuel and its mean number of host calls.
fn assert_within(what: &str, budget: (u64, u64), proxy: &Proxy, request: fn(&mut Rng) -> Request) {
    let response = Response::ok("x".repeat(4096))
        .header("cache-control", "public, max-age=600")
        .header("content-type", "text/css")
        .header("content-length", "4096");
    let (mut rng, mut before, mut host_calls) = (Rng::with_seed(1), 0, 0);
    for number in 0..WARM_UP + COUNTED {
        if number == WARM_UP {
            (before, host_calls) = (proxy.fuel_used(0), 0);
        }
        let outcome = proxy.send(&request(&mut rng), &response);
        assert_eq!(outcome.status(), 200, "{what}");
        host_calls += outcome.host_calls.len() as u64;
    }
    let fuel = (proxy.fuel_used(0) - before) / COUNTED;
    let host_calls = host_calls / COUNTED;
    println!("{what}: {fuel} fuel, {host_calls} host calls");
    assert!(fuel <= budget.0, "{what}: {fuel} fuel");
    assert!(host_calls <= budget.1, "{what}: {host_calls} host calls");
}

fn words(rng: &mut Rng, count: usize, space: &str) -> String {
    let all = [
        "blue", "ceramic", "mug", "with", "lid", "for", "two", "garden", "chairs", "and",
    ];
    Vec::from_iter((0..count).map(|_| all[rng.usize(..all.len())])).join(space)
}

fn from_a_browser(rng: &mut Rng, request: Request) -> Request {
    let agent = format!(
        "Mozilla/5.0 (X11; Linux x86_64; rv:{0}.0) Gecko/20100101 Firefox/{0}.0",
        rng.u8(130..146)
    );
    (request.header("user-agent", agent))
        .header(
            "accept",
            "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8",
        )
        .header("accept-language", "fr-CH,fr;q=0.8,en;q=0.3")
        .header("accept-encoding", "gzip, deflate, br, zstd")
        .header(
            "referer",
            format!("https://shop.test/{}", words(rng, 2, "/")),
        )
        .header("sec-fetch-mode", "navigate")
        .header("x-request-id", format!("{:032x}", rng.u128(..)))
}

fn signed_in(rng: &mut Rng, request: Request) -> Request {
    let cookie = format!("session={:032x}; theme=dark", rng.u128(..));
    from_a_browser(rng, request).header("cookie", cookie)
}

fn search(rng: &mut Rng) -> Request {
    let target = format!(
        "/search?q={}&page={}&sort=new",
        words(rng, 3, "+"),
        rng.u8(..)
    );
    signed_in(rng, Request::get(target))
}

/// No header that the engine could remember comes twice.
fn stranger(rng: &mut Rng) -> Request {
    let names = ["user-agent", "accept", "accept-language", "sec-fetch-mode"];
    names.into_iter().fold(Request::get("/"), |request, name| {
        request.header(name, format!("{}/{}", words(rng, 8, " "), rng.u32(..)))
    })
}

/// About 2 KB of JSON.
fn order(rng: &mut Rng) -> Request {
    let mut item = || json!({"id": rng.u32(..), "title": words(rng, 3, " "), "note": words(rng, 20, " ") + "."});
    let body = json!({ "items": Vec::from_iter((0..12).map(|_| item())) }).to_string();
    let request = Request::new("POST", "/orders").header("content-type", "application/json");
    signed_in(rng, request.body(body))
}

fn waf(profile: Value, folder: &str) -> Proxy {
    let routes = json!([{"name": "default", "profile": "p"}]);
    let policy = json!({"hold_headers": true, "profiles": {"p": profile}, "routes": routes});
    let policy = serde_json::from_value(policy).unwrap();
    let compiled = redan_compiler::compile_from(&policy, &mut Folder(folder.into())).unwrap();
    let builder = Proxy::builder(redan_modules::WAF_PRECOMPILED).hold_headers();
    builder.count_fuel().start(compiled.bundle).unwrap()
}

#[test]
fn the_built_in_waf_stays_within_its_budget() {
    let proxy = waf(json!({"entropy_check": true}), "");
    assert_within("built-in, GET", (50_000, 3), &proxy, search);
    assert_within("built-in, new headers", (42_000, 3), &proxy, stranger);
    assert_within("built-in, JSON", (206_000, 4), &proxy, order);
}

#[test]
fn the_core_rule_set_stays_within_its_budget() {
    let Some(folder) = redan_prerequisites::path_in("REDAN_CRS_DIR") else {
        return;
    };
    let folder = folder.display().to_string();
    let rules = ["crs-setup.conf.example", "rules/*.conf"];
    let proxy = waf(json!({"mode": "off", "rules": rules}), &folder);
    assert_within("CRS, GET", (230_000, 4), &proxy, search);
    assert_within("CRS, new headers", (155_000, 4), &proxy, stranger);
    assert_within("CRS, JSON", (1_850_000, 5), &proxy, order);
}

#[test]
fn a_cache_hit_stays_within_its_budget() {
    let proxy = Proxy::builder(redan_modules::CACHE)
        .count_fuel()
        .start("")
        .unwrap();
    let asset = |rng: &mut Rng| {
        let target = format!("/assets/{}.css", rng.u8(..10));
        from_a_browser(rng, Request::get(target))
    };
    assert_within("cache hit", (22_000, 8), &proxy, asset);
    let hits = proxy.metric("redan_cache_requests_total.outcome.hit");
    assert_eq!(hits, WARM_UP + COUNTED - 10);
}

/// Envoy compiles all of a module's code at each start, and the control plane sends it to each node.
#[test]
fn the_modules_stay_small() {
    for (module, most_kib) in [
        (redan_modules::WAF, 3270),
        (redan_modules::WAF_PRECOMPILED, 2250),
        (redan_modules::CACHE, 930),
    ] {
        assert!(module.len() <= most_kib << 10, "{} KiB", module.len() >> 10);
    }
}
