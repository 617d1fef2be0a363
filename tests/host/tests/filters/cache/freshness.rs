//! How long a response is fresh: RFC 9111, 4.2 and 5.2, and RFC 9213.

use super::*;

/// The lifetime that is left when `response` has just been stored.
fn ttl(profile: Value, response: &Response) -> Option<u64> {
    let (proxy, request) = (start_profile(profile), Request::get("/a"));
    proxy.send(&request, response);
    let next = probe(&proxy, &request);
    status(&next).strip_prefix("hit; ttl=")?.parse().ok()
}

fn with(headers: &[(&str, &str)]) -> Response {
    headers
        .iter()
        .fold(ok("a"), |r, (name, value)| r.header(name, value))
}

const CONTROL: &str = "cache-control";
const CDN: &str = "cdn-cache-control";
const IN_A_MINUTE: (&str, &str) = ("expires", "Thu, 01 Jan 2026 00:01:00 GMT");
const AN_HOUR_OLD: (&str, &str) = ("last-modified", "Wed, 31 Dec 2025 23:00:00 GMT");

#[test]
fn the_most_specific_lifetime_counts() {
    for (headers, expected) in [
        (
            &[(CONTROL, "max-age=10, s-maxage=20"), IN_A_MINUTE][..],
            Some(20),
        ),
        (&[(CONTROL, "MAX-AGE=10"), IN_A_MINUTE], Some(10)),
        (&[(CONTROL, "max-age=\"10\"")], Some(10)),
        (
            &[(CONTROL, "x=\"max-age=99, no-store\", max-age=10")],
            Some(10),
        ),
        (&[IN_A_MINUTE, AN_HOUR_OLD], Some(60)),
        (&[("expires", "Thursday, 01-Jan-26 00:01:00 GMT")], Some(60)),
        (&[("expires", "Thu Jan  1 00:01:00 2026")], Some(60)),
        (
            &[IN_A_MINUTE, ("date", "Wed, 31 Dec 2025 23:59:50 GMT")],
            Some(60),
        ),
        (
            &[IN_A_MINUTE, ("date", "Thu, 01 Jan 2026 00:00:50 GMT")],
            Some(10),
        ),
        (&[(CONTROL, "max-age=60"), ("age", "45")], Some(15)),
        (&[(CONTROL, "max-age=60"), ("age", "60")], None),
        (
            &[(CONTROL, "max-age=60"), ("age", "99999999999999999999")],
            None,
        ),
        (&[(CONTROL, "max-age=60, s-maxage=0")], None),
        (&[(CONTROL, "max-age=-1"), AN_HOUR_OLD], None),
        (&[("expires", "0"), AN_HOUR_OLD], None),
    ] {
        assert_eq!(ttl(json!({}), &with(headers)), expected, "{headers:?}");
    }
}

#[test]
fn with_strict_age_a_response_is_stale_unless_its_age_is_one_whole_number() {
    for (ages, by_default, strictly) in [
        (&["10"][..], Some(50), Some(50)),
        (&["soon"], Some(60), None),
        (&["10, 20"], Some(50), None),
        (&["10", "20"], Some(50), None),
    ] {
        let response = ages.iter().fold(fresh("a"), |r, age| r.header("age", age));
        assert_eq!(ttl(json!({}), &response), by_default, "{ages:?}");
        let strict = json!({"strict_age": true});
        assert_eq!(ttl(strict, &response), strictly, "{ages:?}");
    }
}

#[test]
fn cdn_cache_control_replaces_cache_control_and_expires() {
    for (headers, expected) in [
        (
            &[(CDN, "max-age=30"), (CONTROL, "s-maxage=10")][..],
            Some(30),
        ),
        (&[(CDN, "max-age=30"), (CONTROL, "no-store")], Some(30)),
        (
            &[(CDN, "max-age=30, extension=(a b);c"), IN_A_MINUTE],
            Some(30),
        ),
        (&[(CDN, "max-age=0"), IN_A_MINUTE], None),
        (&[(CDN, "public"), IN_A_MINUTE], None),
        (&[(CDN, "no-store"), (CONTROL, "max-age=10")], None),
        (&[(CDN, "private"), (CONTROL, "max-age=10")], None),
        (&[(CDN, "no-cache"), (CONTROL, "max-age=10")], None),
        (&[(CDN, "max-age=30"), ("set-cookie", "id=1")], None),
        // RFC 9213, 2.1: a field that is empty or is no dictionary is ignored.
        (&[(CDN, ""), (CONTROL, "max-age=10")], Some(10)),
        (
            &[(CDN, "max-age=30, &&"), (CONTROL, "max-age=10")],
            Some(10),
        ),
    ] {
        assert_eq!(ttl(json!({}), &with(headers)), expected, "{headers:?}");
    }
}

#[test]
fn a_heuristic_lifetime_is_a_share_of_the_time_since_the_last_change() {
    let years_old = ("last-modified", "Wed, 01 Jan 2020 00:00:00 GMT");
    let future = ("last-modified", "Fri, 02 Jan 2026 00:00:00 GMT");
    for (profile, header, expected) in [
        (json!({}), AN_HOUR_OLD, Some(360)),
        (json!({}), years_old, Some(86_400)),
        (json!({}), future, None),
        (json!({"heuristic_percent": 50}), AN_HOUR_OLD, Some(1800)),
        (json!({"heuristic_percent": 0}), AN_HOUR_OLD, None),
        (json!({"default_ttl_secs": 5}), AN_HOUR_OLD, Some(5)),
        (json!({"max_ttl_secs": 5}), AN_HOUR_OLD, Some(5)),
    ] {
        assert_eq!(
            ttl(profile.clone(), &with(&[header])),
            expected,
            "{profile} {header:?}"
        );
    }
}

#[test]
fn any_final_status_may_have_a_lifetime_but_only_some_a_heuristic_one() {
    let heuristic = [200, 203, 204, 300, 301, 308, 404, 405, 410, 414, 501];
    for code in heuristic
        .into_iter()
        .chain([201, 302, 307, 400, 403, 500, 503, 599])
    {
        let explicit = answer(code).header(CONTROL, "max-age=9");
        assert_eq!(ttl(json!({}), &explicit), Some(9), "{code}");
        let silent = answer(code).header(AN_HOUR_OLD.0, AN_HOUR_OLD.1);
        assert_eq!(
            ttl(json!({}), &silent).is_some(),
            heuristic.contains(&code),
            "{code}"
        );
    }
}

#[test]
fn must_understand_overrides_no_store_only_for_a_known_status() {
    let response = |code| answer(code).header(CONTROL, "max-age=9, no-store, must-understand");
    assert_eq!(ttl(json!({}), &response(200)), Some(9));
    assert_eq!(ttl(json!({}), &response(599)), None);
}

#[test]
fn a_maximum_lifetime_cuts_only_longer_ones() {
    for (given, expected) in [("max-age=10", 10), ("s-maxage=99999999999", 30)] {
        let response = controlled("a", given);
        assert_eq!(ttl(json!({"max_ttl_secs": 30}), &response), Some(expected));
    }
}

#[test]
fn a_page_for_a_client_with_cookies_gets_no_heuristic_lifetime() {
    let (proxy, request) = (start(), Request::get("/a"));
    let page = with(&[AN_HOUR_OLD, ("content-type", "text/html")]);
    proxy.send(&request.clone().header("cookie", "session=1"), &page);
    let next = proxy.send(&request, &ok("yours"));
    assert_eq!(next.text(), "yours");
    assert_eq!(next.upstream.headers.get("if-modified-since"), None);
}

#[test]
fn max_stale_accepts_a_stale_response_unless_the_origin_forbids_it() {
    for (given, asked, served) in [
        ("max-age=10", "max-stale=6", true),
        ("max-age=10", "max-stale", true),
        ("max-age=10", "max-stale=4", false),
        ("max-age=10", "max-stale, max-age=14", false),
        ("max-age=10, must-revalidate", "max-stale", false),
        ("max-age=10, proxy-revalidate", "max-stale", false),
        ("s-maxage=10", "max-stale", false),
    ] {
        let proxy = start();
        proxy.send(&Request::get("/a"), &controlled("a", given));
        proxy.advance(secs(15));
        let got = probe(&proxy, &Request::get("/a").header(CONTROL, asked));
        assert_eq!(
            status(&got) == "hit; ttl=-5; detail=max-stale",
            served,
            "{given}; {asked}"
        );
        assert_eq!(got.text() == "a", served);
    }
}

#[test]
fn a_profile_can_keep_clients_from_forcing_a_fetch() {
    let proxy = start_profile(json!({"ignore_client_refresh": true}));
    proxy.send(&Request::get("/a"), &fresh("a"));
    proxy.advance(secs(20));
    for (name, value) in [
        (CONTROL, "no-cache"),
        (CONTROL, "max-age=0"),
        (CONTROL, "min-fresh=50"),
        ("pragma", "no-cache"),
    ] {
        assert!(
            is_hit(&proxy, &Request::get("/a").header(name, value)),
            "{value}"
        );
    }
}
