//! `redan purge`, and the admin route behind it.

use std::process::Output;

use redan_harness::{Redan, Site, get, until};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::*;
use crate::{run, site};

pub async fn command(site: &Site, arguments: &[&str]) -> Output {
    let mut command = tokio::process::Command::from(site.command("purge"));
    command.args(arguments).output().await.unwrap()
}

/// Returns what it printed.
pub async fn purge(site: &Site, arguments: &[&str]) -> String {
    let output = command(site, arguments).await;
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Host, target and language.
const STORED: [[&str; 3]; 6] = [
    ["a.test", "/news/1", "de"],
    ["a.test", "/news/1", "fr"],
    ["a.test", "/news/1?page=2", "de"],
    ["a.test", "/shop/1", "de"],
    ["b.test", "/news/1", "de"],
    ["b.test", "/about", "de"],
];

/// Asks both workers for everything, and tells by position what the origin had to send again.
async fn refetched(redan: &Redan, origin: &Origin) -> Vec<usize> {
    let mut positions = Vec::new();
    for (position, [host, target, language]) in STORED.into_iter().enumerate() {
        let (before, headers) = (origin.count(), [("host", host), ("x-language", language)]);
        let first = get_with(redan.http, target, &headers).await;
        for _ in 0..BOTH_WORKERS {
            assert_eq!(
                get_with(redan.http, target, &headers).await.body,
                first.body
            );
        }
        positions.extend(vec![position; origin.count() - before]);
    }
    positions
}

/// Each body is different, since it holds the request's id.
fn tagged(seen: Seen) -> Response<Body> {
    let tags = match seen.target.split('/').nth(1) {
        Some("news") => ("surrogate-key", "news front"),
        Some("shop") => ("cache-tag", "shop,front"),
        _ => ("cache-tag", "other"),
    };
    let id = seen.header("x-request-id").unwrap().to_owned();
    answer(&[FRESH, ("vary", "x-language"), tags], id)
}

#[tokio::test]
async fn each_kind_removes_what_it_names_on_both_workers_and_only_once() {
    let origin = origin(tagged).await;
    let redan = run(&profiled(&origin)).await;
    assert_eq!(refetched(&redan, &origin).await, [0, 1, 2, 3, 4, 5]);
    let before = redan.status().await;
    for (arguments, expected) in [
        ("--all", &[0, 1, 2, 3, 4, 5][..]),
        ("https://A.test/news/1", &[0, 1]),
        ("/news/1 http://b.test/about", &[0, 1, 4, 5]),
        ("--prefix http://a.test/news/", &[0, 1, 2]),
        ("/news --prefix", &[0, 1, 2, 4]),
        ("--tag front", &[0, 1, 2, 3, 4]),
        ("--tag shop --tag other", &[3, 5]),
        ("/nothing --tag none", &[]),
    ] {
        let printed = purge(&redan, &Vec::from_iter(arguments.split(' '))).await;
        assert_eq!(printed, "Purged on 1 of 1 Envoy.\n");
        assert_eq!(refetched(&redan, &origin).await, expected, "{arguments}");
    }
    let after = redan.status().await;
    assert_eq!(after["generation"], 1);
    assert_eq!(after["version"], before["version"]);
    assert_ne!(
        after["cache_policy_version"],
        before["cache_policy_version"]
    );
    assert_eq!(after["nodes"][0]["state"], "in_sync");
    assert_eq!(redan.metric("redan_purges_accepted_total").await, 11);

    let with_token = format!("[cache]\npurge_token_sha256 = '{}'", token_hash());
    redan.reload(&(profiled(&origin) + &with_token)).await;
    let by_request = request("PURGE", "/shop/1", &[TOKEN, ("host", "a.test")], "");
    assert_eq!(send(redan.http, by_request).await.status, 200);
    assert_eq!(refetched(&redan, &origin).await, [3]);

    redan.save(&(profiled(&origin) + "max_variants = 0"));
    until("the fault", async || {
        redan.status().await["config_error"].is_string()
    })
    .await;
    purge(&redan, &["/about"]).await;
    assert_eq!(refetched(&redan, &origin).await, [5]);

    let mut burst = JoinSet::new();
    for number in 0..100 {
        let body = format!(r#"{{"purges": [{{"url": "/shop/{number}"}}]}}"#);
        burst.spawn(send(redan.admin, request("POST", "/purge", &[JSON], body)));
    }
    assert!(burst.join_all().await.iter().all(|r| r.status == 200));
    assert_eq!(refetched(&redan, &origin).await, [3]);
}

#[tokio::test]
async fn neither_a_stale_copy_nor_a_fetch_in_flight_survives() {
    let (open, gate) = watch::channel(false);
    let origin = Origin::scripted(move |seen| {
        let mut gate = gate.clone();
        async move {
            if seen.target == "/stale" {
                let window = ("cache-control", "max-age=2, stale-while-revalidate=600");
                return answer(&[window, ETAG], "");
            }
            gate.wait_for(|open| *open).await.unwrap();
            answer(&[FRESH, ("cache-tag", "late")], "")
        }
    })
    .await;
    let redan = run(&profiled(&origin)).await;
    get(redan.http, "/stale").await;
    outlive_brief().await;
    purge(&redan, &["/stale"]).await;
    assert!(!is_hit(&get(redan.http, "/stale").await));
    assert_eq!(origin.last().header("if-none-match"), None);

    for (path, arguments) in [
        ("/url", &["/url"][..]),
        ("/prefix", &["--prefix", "/pre"]),
        ("/tag", &["--tag", "late"]),
        ("/all", &["--all"]),
    ] {
        open.send_replace(false);
        let in_flight = tokio::spawn(get(redan.http, path));
        until("the fetch", async || fetches(&origin, path).len() == 1).await;
        purge(&redan, arguments).await;
        open.send_replace(true);
        assert_eq!(in_flight.await.unwrap().status, 200);
        assert!(!is_hit(&get(redan.http, path).await), "{path}");
        assert!(is_hit(&get(redan.http, path).await), "{path}");
    }
}

const JSON: (&str, &str) = ("content-type", "application/json");

#[tokio::test]
async fn a_web_page_cannot_purge_and_a_mistake_is_named() {
    let config = profiled(&Origin::saying("").await) + "[xds]\nlisten = '$XDS'\n";
    let redan = site(&config).serve().await;
    let all = r#"{"purges": ["all"]}"#;
    for (method, headers, body, status) in [
        ("GET", &[JSON][..], all, 405),
        ("OPTIONS", &[("origin", "http://page.test")], "", 405),
        ("POST", &[], all, 415),
        ("POST", &[("content-type", "text/plain")], all, 415),
        ("POST", &[JSON, ("host", "page.test:9900")], all, 403),
        ("POST", &[JSON, ("host", "localhost.page.test")], all, 403),
        ("POST", &[JSON], r#"{"purges": []}"#, 400),
        ("POST", &[JSON], r#"{"purges": [{"url": "a"}]}"#, 400),
        ("POST", &[JSON, ("host", "[::1]:9900")], all, 200),
    ] {
        let reply = send(redan.admin, request(method, "/purge", headers, body)).await;
        assert_eq!(reply.status, status, "{method} {headers:?} {body}");
    }
    for (arguments, code, cause) in [
        (&[][..], 2, "required"),
        (&["--all", "/a"], 2, "cannot be used with"),
        (&["--prefix", "--tag", "a"], 2, "required"),
        (&["a.test/a"], 1, "must start with http://"),
        (&["--tag", "a,b"], 1, "one at a time"),
        (&["/a"; 1001], 1, "at most 1000"),
    ] {
        let output = command(&redan, arguments).await;
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(code) && error.contains(cause),
            "{error}"
        );
    }
    assert_eq!(redan.metric("redan_purges_accepted_total").await, 1);
    assert!(
        purge(&redan, &["/a"])
            .await
            .contains("No Envoy is connected")
    );
}
