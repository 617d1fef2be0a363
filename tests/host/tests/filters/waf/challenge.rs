//! Who gets the challenge's page, and whom its cookie lets in.

use std::time::Duration;

use redan_challenge::keys::{self, Key, PERIOD_SECS};
use sha2::{Digest, Sha256};

use super::*;

const NAVIGATION: &str = "text/html,application/xhtml+xml,*/*;q=0.8";

fn challenging(bits: u32) -> Value {
    let rule = |name, action, path| json!({"name": name, "when": {"path": path}, "action": action});
    let rules = [
        rule("robots", "challenge", "/shop/*"),
        rule("no-php", "block", "*.php"),
    ];
    policy(json!({"custom_rules": rules, "challenge_bits": bits, "challenge_secs": 600}))
}

/// Each period's key is made of its number, counted from the present one as 10.
fn with_keys(periods: &[u8], policy: &Value) -> Proxy {
    let today = start(policy).now().as_secs() / PERIOD_SECS;
    let key = |&own: &u8| Key {
        period: today + u64::from(own) - 10,
        secret: [own; 32],
    };
    let keys = Vec::from_iter(periods.iter().map(key));
    let builder = Proxy::builder(redan_modules::WAF).hold_headers();
    builder
        .start(keys::prepend(&keys, policy.to_string().as_bytes()))
        .unwrap()
}

fn visit(client: &str) -> Request {
    let request = Request::get("/shop/").property("source.address", client);
    request
        .set_header("accept", NAVIGATION)
        .set_header("user-agent", "Browser/1")
}

/// The puzzle of the page, with its first solution and its first number that is none.
fn solve(proxy: &Proxy, request: &Request) -> [String; 2] {
    let page = send(proxy, request).text().into_owned();
    let puzzle = page
        .split("data-puzzle=\"")
        .nth(1)
        .unwrap()
        .split('"')
        .next()
        .unwrap();
    let parts = Vec::from_iter(puzzle.split('.'));
    let signature = u128::from_str_radix(parts[2], 16).unwrap().to_be_bytes();
    let solves = |number: &u32| {
        let hash = Sha256::digest([&signature[..], &number.to_be_bytes()].concat());
        u16::from_be_bytes([hash[0], hash[1]]).leading_zeros() >= parts[1].parse().unwrap()
    };
    [true, false].map(|wanted| {
        let number = (0..1 << 20)
            .find(|number| solves(number) == wanted)
            .unwrap();
        format!("redan_pass={puzzle}.{number}")
    })
}

fn with_cookie(request: Request, cookie: &str) -> Request {
    request.header("cookie", format!("a=1; redan_pass=stale; {cookie}"))
}

#[test]
fn a_solution_lets_in_one_client_of_one_host_until_its_time_is_up() {
    let proxy = start(&challenging(8));
    let ours = || visit("[2001:db8::1]:5");
    let [cookie, wrong] = solve(&proxy, &ours());
    assert_eq!(records(&proxy)[0]["action"], "challenge");
    let (issued, rest) = cookie["redan_pass=".len()..].split_once('.').unwrap();
    let renewed = format!("redan_pass={}.{rest}", issued.parse::<u64>().unwrap() + 1);
    for (request, cookie, expected) in [
        (ours(), &cookie, 200),
        (visit("[2001:db8::2]:6"), &cookie, 200),
        (ours(), &wrong, 403),
        (ours(), &renewed, 403),
        (ours(), &wrong.replace(".8.", ".0."), 403),
        (visit("[2001:db8:0:1::1]:5"), &cookie, 403),
        (visit("192.0.2.1:5"), &cookie, 403),
        (ours().set_header("user-agent", "Browser/2"), &cookie, 403),
        (ours().set_header(":authority", "other.test"), &cookie, 403),
        (
            ours().set_header(":path", "/shop/?q=%27%20or%201=1--"),
            &cookie,
            400,
        ),
    ] {
        assert_eq!(
            status(&proxy, &with_cookie(request, cookie)),
            expected,
            "{cookie}"
        );
    }
    for (secs, expected) in [(598, 200), (2, 403)] {
        proxy.advance(Duration::from_secs(secs));
        assert_eq!(status(&proxy, &with_cookie(ours(), &cookie)), expected);
    }
}

#[test]
fn it_counts_wherever_its_key_is_known_and_the_puzzle_is_no_harder() {
    let (policy, ours) = (challenging(8), || visit("192.0.2.1:5"));
    let [cookie, _] = solve(&with_keys(&[9, 10, 11], &policy), &ours());
    for (proxy, expected) in [
        (with_keys(&[8, 9, 10], &policy), 200),
        (with_keys(&[10, 11, 12], &policy), 200),
        (with_keys(&[9, 11], &policy), 403),
        (with_keys(&[10], &challenging(9)), 403),
        (start(&policy), 403),
    ] {
        assert_eq!(status(&proxy, &with_cookie(ours(), &cookie)), expected);
    }
}

#[test]
fn only_a_navigation_gets_the_page_and_a_block_wins() {
    let (proxy, ours) = (start(&challenging(8)), || visit("192.0.2.1:5"));
    for (request, expected) in [
        (ours(), (403, true)),
        (ours().header("sec-fetch-mode", "navigate"), (403, true)),
        (ours().header("sec-fetch-mode", "cors"), (403, false)),
        (ours().set_header("accept", "*/*"), (403, false)),
        (
            ours().set_header("accept", "text/html, image/gif, */*; q=.2"),
            (403, false),
        ),
        (ours().set_header(":path", "/shop/a.php"), (400, false)),
        (
            ours().set_header(":path", "/shop/?q=%27%20or%201=1--"),
            (400, false),
        ),
        (ours().set_header(":path", "/about"), (200, false)),
        (ours().route("shadow"), (200, false)),
    ] {
        let outcome = send(&proxy, &request);
        assert_eq!(
            (outcome.status(), outcome.text().contains("data-puzzle")),
            expected
        );
        if expected.0 != 200 {
            assert!(outcome.upstream.saw_nothing());
            assert_eq!(
                outcome.client.headers.get("cache-control"),
                Some("no-store")
            );
        }
    }
}
