//! SecLang rule files, through `redan run`, `redan check` and `redan test`.

mod files;
mod runner;
mod sets;

use std::fs;
use std::net::{IpAddr, Ipv4Addr};

use redan_harness::http::Response;
use redan_harness::{Body, Client, Origin, Redan, Site, Version, get};

use crate::{shared, single_route, site};

pub fn path_in(variable: &str) -> Option<String> {
    Some(
        redan_prerequisites::path_in(variable)?
            .display()
            .to_string(),
    )
}

/// Every path has a profile whose rules are `rules/*.conf`. These are in `rules/main.conf`.
fn site_with(origin: &Origin, rules: &str) -> Site {
    let profile = "[waf_profile.p]\nmode = 'off'\nrules = ['rules/*.conf']";
    let site = site(&format!(
        "{}waf_profile = 'p'\n{profile}",
        single_route(origin)
    ));
    fs::create_dir(site.path("rules")).unwrap();
    site.write("rules/main.conf", rules);
    site
}

async fn shared_with(origin: &Origin, rules: &str) -> shared::Lease {
    let profile = format!("[waf_profile.p]\nmode = 'off'\ndirectives = '''{rules}'''");
    shared::run(&format!(
        "{}waf_profile = 'p'\n{profile}",
        single_route(origin)
    ))
    .await
}

/// A rule that refuses `?q=WORD`. Its id is its status.
fn denying(word: &str, status: u16) -> String {
    format!("SecRule ARGS:q \"@streq {word}\" \"id:{status},phase:1,deny,log,status:{status}\"\n")
}

async fn status_of(redan: &Redan, word: &str) -> u16 {
    get(redan.http, &format!("/?q={word}")).await.status
}

#[tokio::test]
async fn a_rules_own_status_applies_and_its_match_is_logged() {
    let origin = Origin::saying("ok").await;
    let redan = shared_with(&origin, &denying("tea", 418)).await;
    let blocked = get(redan.http, "/?q=tea").await;
    assert_eq!((blocked.status, origin.count()), (418, 0));
    let id = blocked.header("x-request-id").unwrap();
    assert_eq!(redan.audit_with(id).await["rules"][0], "418");
    assert_eq!(status_of(&redan, "coffee").await, 200);
}

/// Answers `/LENGTH/OFFSET` with that many bytes, and the word "secret" at the offset if it fits.
/// With a query, the length is not announced.
async fn leaking_origin() -> Origin {
    Origin::scripted(async |seen| {
        let mut numbers = seen.target.split(['/', '?']).flat_map(str::parse::<usize>);
        let (length, offset) = (numbers.next().unwrap(), numbers.next().unwrap());
        let mut text = ".".repeat(length);
        if offset < length {
            text.replace_range(offset..offset + 6, "secret");
        }
        let (sender, mut body) = Body::channel();
        match seen.target.contains('?') {
            true => sender.data(text),
            false => body = text.into(),
        }
        let response = Response::builder().header("content-type", "text/plain");
        response.body(body).unwrap()
    })
    .await
}

fn response_rules(limit: usize, action: &str) -> String {
    format!(
        "SecResponseBodyAccess On
        SecResponseBodyLimit {limit}
        SecResponseBodyLimitAction {action}
        SecRule RESPONSE_BODY \"@contains secret\" \"id:1,phase:4,deny,log,status:451\""
    )
}

#[tokio::test]
async fn a_response_is_blocked_for_what_lies_within_the_limit_whatever_its_size() {
    let origin = leaking_origin().await;
    for limit in [512 << 10, 1 << 20] {
        let rules = response_rules(limit, "ProcessPartial");
        let redan = shared_with(&origin, &rules).await;
        for (length, offset, status) in [
            (100, 50, 451),
            (100, 100, 200),
            (limit, limit - 6, 451),
            (limit + 100, 0, 451),
            (limit + 100, limit + 50, 200),
            (8 << 20, limit - 6, 451),
            (8 << 20, 8 << 20, 200),
        ] {
            for (framing, version) in [("", Version::Http1), ("?chunked", Version::Http2)] {
                let target = format!("/{length}/{offset}{framing}");
                let mut client = Client::connect(redan.http, version).await;
                let reply = client.get(&target).await;
                assert_eq!(reply.status, status, "{target} with a limit of {limit}");
                match status {
                    200 => assert_eq!(reply.body.len(), length, "{target}"),
                    _ => assert!(reply.json()["request_id"].is_string()),
                }
            }
        }
    }
}

#[tokio::test]
async fn a_response_past_the_limit_is_refused_when_the_rules_say_so() {
    let origin = leaking_origin().await;
    let rules = response_rules(1000, "Reject");
    let redan = shared_with(&origin, &rules).await;
    assert_eq!(get(redan.http, "/1000/1000").await.status, 200);
    for target in ["/1001/1001", "/3000000/3000000?chunked"] {
        let reply = get(redan.http, target).await;
        assert!(reply.status >= 400, "{target}: {}", reply.status);
        assert!(reply.json()["request_id"].is_string());
    }
}

#[tokio::test]
async fn by_default_a_response_is_read_whole_or_refused() {
    let origin = leaking_origin().await;
    let rules =
        "SecResponseBodyAccess On\nSecRule RESPONSE_BODY secret id:1,phase:4,deny,status:451";
    let redan = shared_with(&origin, rules).await;
    let limit = 10 << 20;
    for (length, offset, status) in [
        (limit, limit, 200),
        (limit, limit - 6, 451),
        (limit + 9, limit, 500),
    ] {
        let reply = get(redan.http, &format!("/{length}/{offset}?chunked")).await;
        assert_eq!(reply.status, status, "{length}");
        assert!(status == 200 || reply.json()["request_id"].is_string());
    }
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs all of 127.0.0.0/8")]
async fn both_workers_count_towards_one_total_for_each_client() {
    // Each request has a connection of its own. All 40 reach one worker once in 2^39 runs.
    let rules = r#"
        SecAction "id:1,phase:1,pass,nolog,initcol:ip=%{REMOTE_ADDR},setvar:ip.seen=+1"
        SecRule IP:seen "@gt 40" "id:2,phase:1,deny,log,status:429"
    "#;
    let origin = Origin::saying("ok").await;
    let redan = site_with(&origin, rules).run().await;
    let status_for = async |host| {
        let source = IpAddr::V4(Ipv4Addr::new(127, 0, 0, host));
        let mut client = Client::connect_from(source, redan.http, Version::Http1).await;
        client.get("/").await.status
    };
    for count in 1..=50 {
        let expected = if count <= 40 { 200 } else { 429 };
        assert_eq!(status_for(2).await, expected, "request {count}");
    }
    assert_eq!(status_for(3).await, 200);
}
