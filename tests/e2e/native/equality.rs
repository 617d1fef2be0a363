//! The same traffic through both runtimes.

use redan_harness::http::Response;
use redan_harness::{Body, Client, Origin, Redan, Version, eventually, request};
use serde_json::{Value, json};

use super::server;
use crate::{single_route, site};

const JSON: (&str, &str) = ("content-type", "application/json");
const INJECTION: &str = "1' UNION SELECT password FROM users--";

fn config(runtime: &str, origin: &Origin, denied: &str) -> String {
    format!(
        r#"{}{}waf_profile = 'p'
        [[route]]\npath = '/shadow'\nupstream = 'app'\nwaf_profile = 'p'\nwaf_shadow = true
        [[route]]\npath = '/cached'\nupstream = 'app'\ncache_profile = 'c'
        [[route]]\npath = '/site/{{*rest}}'\nmode = 'static'\nroot = 'public'
        [cache_profile.c]
        [waf_profile.p]\ndeny_patterns = ['{denied}']
        directives = ['SecRuleEngine On', 'SecRule ARGS "@rx ^(?:(a)|b)*c$" "id:1,deny,log,capture"']"#,
        server(runtime),
        single_route(origin)
    )
    .replace(r"\n", "\n")
}

/// What the clients get.
async fn traffic(redan: &Redan) -> Vec<Value> {
    // Natively, the long ones go to another thread.
    let long = |last: &str| format!("[{}\"{last}\"]", "\"shoes\",".repeat(100_000));
    let nested = |open: &str| open.repeat(100_000);
    let form = ("content-type", "application/x-www-form-urlencoded");
    let bodies = [
        ("/", JSON, json!([INJECTION]).to_string()),
        ("/shadow", JSON, json!([INJECTION]).to_string()),
        ("/", JSON, long("socks")),
        ("/", JSON, long(INJECTION)),
        // Each would overflow a stack that grew with it.
        ("/", JSON, nested("[")),
        ("/", JSON, json!([nested("[")]).to_string()),
        ("/", ("content-type", "application/xml"), nested("<a>")),
        ("/", form, format!("q={}c", nested("ab"))),
        (
            "/a.B/C",
            ("content-type", "application/grpc"),
            "\0\0\0\0\x0c\x0a\x0a' or 1=1--".into(),
        ),
    ];
    let posts = bodies.map(|(target, media, body)| request("POST", target, &[media], body));
    let gets = [
        ("GET", "/?q=forbidden"),
        ("GET", "/?q=abc"),
        ("GET", "/cached"),
        ("GET", "/cached"),
        ("HEAD", "/cached"),
        ("GET", "/site/a.txt"),
        ("HEAD", "/site/a.txt"),
        ("GET", "/site/none"),
    ]
    .map(|(method, target)| request(method, target, &[], Body::empty()));

    let (mut client, mut answers) = (
        Client::connect(redan.http, Version::Http2).await,
        Vec::new(),
    );
    for request in posts.into_iter().chain(gets) {
        let reply = client.send(request).await;
        let mut names = Vec::from_iter(reply.headers.keys().map(|name| name.as_str()));
        names.sort_unstable();
        answers.push(json!([
            reply.status,
            reply.header("grpc-status"),
            reply.body.len(),
            names
        ]));
    }
    answers
}

/// The answers, the audit records and the filters' counters.
async fn observe(runtime: &str) -> [Vec<Value>; 3] {
    let origin = Origin::scripted(async |_| {
        let response = Response::builder().header("cache-control", "max-age=600");
        response.body("ok".into()).unwrap()
    })
    .await;
    let site = site(&config(runtime, &origin, "forbidden"));
    std::fs::create_dir(site.path("public")).unwrap();
    site.write("public/a.txt", "file");
    let redan = site.run().await;
    let mut answers = traffic(&redan).await;
    // Counters go on from where they were.
    redan.reload(&config(runtime, &origin, "forbid")).await;
    answers.extend(traffic(&redan).await);

    let mut records = eventually("the last audit record", async || {
        let records = redan.audit();
        let is_last =
            |record: &&Value| record["field"] == "query:q" && record["rules"] == json!(["1"]);
        (records.iter().filter(is_last).count() == 2).then_some(records)
    })
    .await;
    for record in &mut records {
        let varying = ["time_ms", "request_id", "policy_version"];
        (record.as_object_mut().unwrap()).retain(|key, _| !varying.contains(&key.as_str()));
    }
    let is_counter = |line: &&str| {
        ["redan_waf_", "redan_cache_"]
            .iter()
            .any(|start| line.starts_with(start))
            && line.contains("_total")
            && !line.ends_with(" 0")
    };
    let metrics = redan.metrics().await;
    [
        answers,
        records,
        metrics
            .lines()
            .filter(is_counter)
            .map(Value::from)
            .collect(),
    ]
}

#[tokio::test]
async fn answers_audit_records_and_counters_are_those_of_wasm() {
    let (wasm, native) = tokio::join!(observe("wasm"), observe("native"));
    for (wasm, native) in wasm.iter().zip(&native) {
        assert!(wasm.len() > 5, "{wasm:?}");
        for (wasm, native) in wasm.iter().zip(native) {
            assert_eq!(wasm, native);
        }
        assert_eq!(wasm.len(), native.len());
    }
}
