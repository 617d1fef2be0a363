//! The filters under the conditions of a mesh: no way to hold headers, no `vm_id`, a buffer of
//! 32 KiB, log level `warning`, raw paths, and JSON that has been through a protobuf `Struct`.

use std::net::SocketAddr;

use redan_harness::http::Response;
use redan_harness::{Body, Client, Origin, Reply, Version, get, raw, request, send, until};
use redan_modules::{CACHE, WAF};
use serde_json::{Value, json};

use crate::foreign::{Foreign, Layout, cluster};
use crate::waf::expect_exact_limit;

const JSON: [(&str, &str); 1] = [("content-type", "application/json")];
const INJECTION: &str = "1' UNION SELECT password FROM users--";
const ATTACK: &str = "?q=%3Cscript%3Ealert(1)%3C/script%3E";

/// With every number a double, and the keys in another order.
fn mangled(value: &Value) -> String {
    match value {
        Value::Number(number) => format!("{:?}", number.as_f64().unwrap()),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(mangled)).join(",")),
        Value::Object(members) => {
            let member = |(key, value)| format!("{}:{}", json!(key), mangled(value));
            let members: Vec<_> = members.iter().rev().map(member).collect();
            format!("{{{}}}", members.join(","))
        }
        _ => value.to_string(),
    }
}

fn mesh(origin: &Origin, plugins: &[(&[u8], Value)]) -> Layout {
    let mut layout = Layout::new(origin);
    layout.buffer = 32 << 10;
    for (module, config) in plugins {
        layout.plugin(module, &mangled(config));
    }
    layout
}

#[derive(Clone, Copy, Debug)]
enum Framing {
    Length,
    Chunks,
    LengthAndTrailers,
    DeclaredTrailers,
    UndeclaredTrailers,
}

/// Posts a JSON list of about this size that ends in `last`.
async fn post(at: SocketAddr, how: (Version, Framing), size: usize, last: &str) -> (Reply, String) {
    let text = format!("[{}\"{last}\"]", "\"shoes\",".repeat(size / 8));
    let (sender, body) = Body::channel();
    (text.as_bytes().chunks(5000)).for_each(|chunk| sender.data(chunk.to_vec()));
    let length = text.len().to_string();
    let mut headers = JSON.to_vec();
    match how.1 {
        Framing::Length | Framing::LengthAndTrailers => headers.push(("content-length", &length)),
        Framing::DeclaredTrailers => headers.push(("trailer", "x-sum")),
        Framing::Chunks | Framing::UndeclaredTrailers => {}
    }
    match how.1 {
        Framing::Length | Framing::Chunks => drop(sender),
        _ => sender.trailers(&[("x-sum", "1")]),
    }
    let mut client = Client::connect(at, how.0).await;
    (
        client.send(request("POST", "/", &headers, body)).await,
        text,
    )
}

async fn expect_bodies_of_any_size_to_be_judged(mut mesh: Foreign, origin: &Origin) {
    use {Framing::*, Version::*};
    let sizes = [100, 15_000, 32_760, 33_000, 70_000, 250_000];
    for (how, sizes) in [
        ((Http1, Length), &sizes[..]),
        ((Http1, Chunks), &sizes),
        ((Http2, Length), &sizes),
        ((Http2, Chunks), &sizes),
        ((Http2, LengthAndTrailers), &sizes),
        ((Http2, DeclaredTrailers), &sizes[..4]),
        ((Http2, UndeclaredTrailers), &sizes[..2]),
    ] {
        for &size in sizes {
            let (passed, text) = post(mesh.address, how, size, "socks").await;
            assert_eq!(passed.status, 200, "{how:?} {size}");
            let whole = origin.seen().into_iter().rfind(|seen| seen.complete);
            assert!(whole.unwrap().body == text.as_bytes(), "{how:?} {size}");
            let (blocked, _) = post(mesh.address, how, size, INJECTION).await;
            assert_eq!(blocked.status, 400, "{how:?} {size}");
        }
    }
    let (stranded, _) = post(mesh.address, (Http2, UndeclaredTrailers), 70_000, "socks").await;
    assert_eq!(stranded.status, 413);
    mesh.envoy.process.logged("raise host_buffer_kb").await;
    mesh.envoy.process.logged("\"action\":\"block\"").await;
    let is_whole_or_empty = |seen: &redan_harness::Seen| seen.complete || seen.body.is_empty();
    assert!(origin.seen().iter().all(is_whole_or_empty));
    assert!((origin.seen().iter()).all(|seen| !seen.body.ends_with(b"--\"]")));
    expect_exact_limit(mesh.address, origin, 256 << 10).await;
}

#[tokio::test]
async fn a_body_larger_than_the_hosts_buffer_is_inspected_and_no_byte_of_a_blocked_one_passes() {
    let origin = Origin::saying("ok").await;
    let policy = json!({"host_buffer_kb": 32, "profiles": {"default": {"max_body_mb": 0.25, "block_status": 400}}});
    let mesh = mesh(&origin, &[(WAF, policy)]).start().await;
    expect_bodies_of_any_size_to_be_judged(mesh, &origin).await;
}

#[tokio::test]
async fn where_headers_can_be_held_they_wait_for_a_body_that_fits() {
    let origin = Origin::saying("ok").await;
    let profiles = json!({"default": {"max_body_mb": 0.25}});
    let policy = json!({"hold_headers": true, "host_buffer_kb": 32, "profiles": profiles});
    let mut layout = mesh(&origin, &[]);
    layout.plugin(WAF, &mangled(&policy))["allow_on_headers_stop_iteration"] = true.into();
    let mesh = layout.start().await;
    let (blocked, _) = post(
        mesh.address,
        (Version::Http1, Framing::Length),
        30_000,
        INJECTION,
    )
    .await;
    assert_eq!((blocked.status, origin.count()), (400, 0));
    expect_bodies_of_any_size_to_be_judged(mesh, &origin).await;
}

#[tokio::test]
async fn large_uploads_and_inspected_responses_arrive_whole() {
    let origin = Origin::scripted(|seen| {
        let page = "word ".repeat(60_000) + &seen.target;
        let (sender, chunked) = Body::channel();
        sender.data(page.clone());
        let body = if seen.target.contains("chunked") {
            chunked
        } else {
            page.into()
        };
        let response = Response::builder().header("content-type", "text/html");
        std::future::ready(response.body(body).unwrap())
    })
    .await;
    let rules = "SecRuleEngine On\nSecResponseBodyAccess On\nSecResponseBodyMimeType text/html\n\
        SecRule RESPONSE_BODY \"@contains secret\" \"id:1,phase:4,deny\"";
    let profile = json!({"max_body_mb": 120, "inspect_body_mb": 1, "directives": rules});
    let select = json!([{"path": "/trial", "profile": "default", "shadow": true}]);
    let policy = json!({"profiles": {"default": profile}, "select": select});
    let mesh = mesh(&origin, &[(WAF, policy)]).start().await;

    let upload = "some text ".repeat(10_000_000);
    let plain = [("content-type", "text/plain")];
    let reply = send(mesh.address, request("PUT", "/", &plain, upload.clone())).await;
    assert!(reply.status == 200 && origin.last().body == upload.as_bytes());
    let attack = format!("[\"{}\", \"{INJECTION}\"]", "x ".repeat(50_000));
    let shadowed = send(
        mesh.address,
        request("POST", "/trial", &JSON, attack.clone()),
    )
    .await;
    assert!(shadowed.status == 200 && origin.last().body == attack.as_bytes());

    for path in ["/fine", "/chunked/fine"] {
        assert!(get(mesh.address, path).await.text() == "word ".repeat(60_000) + path);
        let mut client = Client::connect(mesh.address, Version::Http1).await;
        let leak = request("GET", &path.replace("fine", "secret"), &[], "");
        let reply = client.try_send(leak).await;
        assert!(reply.is_err() || reply.unwrap().status == 403, "{path}");
    }
}

#[tokio::test]
async fn policies_are_chosen_by_name_metadata_host_and_raw_path_among_plugins_in_one_vm() {
    let answering = |text: &'static str| {
        Origin::scripted(move |_| {
            let response = Response::builder().header("cache-control", "max-age=60");
            std::future::ready(response.body(text.into()).unwrap())
        })
    };
    let (origin, other) = (answering("app").await, answering("other").await);
    let blocks_with = |status: u16| json!({"block_status": status});
    let waf = json!({
        "profiles": {"api": blocks_with(403), "named": blocks_with(418), "tagged": blocks_with(451)},
        "select": [
            {"path": "/api/{*rest}", "profile": "api"},
            {"path": "/open/{*rest}", "skip": true},
            {"hosts": ["*.open.test"], "skip": true},
            {"route": "httproute/shop/*", "profile": "named"},
            {"metadata": {"filter": "redan", "key": "policy", "value": "x"}, "profile": "tagged"},
        ],
    });
    let second = json!({"profiles": {"default": {"mode": "off", "deny_patterns": ["second"], "block_status": 402}}});
    let cache = json!({"max_memory_mb": 64, "select": [{"path": "/mine/{*rest}", "skip": true}]});
    let mut layout = mesh(&origin, &[(WAF, waf), (WAF, second), (CACHE, cache)]);
    let to =
        |matcher: Value, cluster: &str| json!({"match": matcher, "route": {"cluster": cluster}});
    let (mut named, mut tagged) = (
        to(json!({"prefix": "/n"}), "app"),
        to(json!({"prefix": "/t"}), "app"),
    );
    named["name"] = "httproute/shop/cart/rule/0/match/0".into();
    tagged["metadata"] = json!({"filter_metadata": {"redan": {"policy": "x"}}});
    let by_header = json!({"prefix": "/", "headers": [{"name": "x-other", "present_match": true}]});
    layout
        .routes
        .splice(..0, [named, tagged, to(by_header, "other")]);
    layout.clusters.push(cluster("other", &other));
    let mesh = layout.start().await;
    let ask = async |host: &str, target: &str| {
        raw(
            mesh.address,
            format!("GET {target} HTTP/1.1\r\nHost: {host}\r\n\r\n"),
        )
        .await
    };

    for (host, path, status) in [
        ("a.test", "/", 400),
        ("a.test", "/API/x", 403),
        ("a.test", "/n", 418),
        ("a.test", "/t", 451),
        ("a.test", "/open/x", 200),
        ("X.Open.test.:80", "/api/x", 200),
        ("a.test", "/open/../api/x", 403),
        ("a.test", "/open/..%2fx", 400),
        ("a.test", "/open/%2e%2e;/x", 400),
    ] {
        assert_eq!(
            ask(host, &format!("{path}{ATTACK}")).await.status,
            status,
            "{host}{path}"
        );
    }
    assert_eq!(ask("a.test", "/open?q=second").await.status, 402);
    assert_eq!(ask("a.test", "/api//a%2Fb").await.status, 200);
    assert_eq!(ask("a.test", "//api/x").await.status, 400);
    let unjudged = "wasmcustom.redan_waf_unjudged_total.reason.ambiguous-url";
    until("the count", async || {
        mesh.envoy.stat(unjudged).await == Some(1)
    })
    .await;

    let twice = async |path, headers: &[_]| {
        send(mesh.address, request("GET", path, headers, "")).await;
        let reply = send(mesh.address, request("GET", path, headers, "")).await;
        (reply.text(), reply.header("age").is_some())
    };
    assert_eq!(twice("/page", &[]).await, ("app".into(), true));
    assert_eq!(
        twice("/page", &[("x-other", "1")]).await,
        ("other".into(), true)
    );
    assert_eq!(twice("/mine/page", &[]).await, ("app".into(), false));
    assert_eq!(twice("//mine/page", &[]).await, ("app".into(), false));
}

#[tokio::test]
async fn an_empty_configuration_protects_and_invents_no_lifetime() {
    let origin = Origin::saying("ok").await;
    let mut layout = mesh(&origin, &[]);
    layout
        .plugin(WAF, "")
        .as_object_mut()
        .unwrap()
        .remove("configuration");
    layout.plugin(CACHE, "");
    let mesh = layout.start().await;
    assert_eq!(get(mesh.address, &format!("/{ATTACK}")).await.status, 400);
    let (passed, _) = post(
        mesh.address,
        (Version::Http1, Framing::Chunks),
        200_000,
        "socks",
    )
    .await;
    assert_eq!(passed.status, 200);
    let status = get(mesh.address, "/").await;
    assert_eq!(
        status.header("cache-status"),
        Some("redan; fwd=uri-miss; detail=no-lifetime")
    );
}
