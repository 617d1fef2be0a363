//! Request ids, access logs and traces.

use std::fs;

use envoy_types::pb::opentelemetry::proto::common::v1::KeyValue;
use prost::Message;
use redan_harness::http::Response;
use redan_harness::{Body, Origin, Redan, Reply, eventually, get, request, send, until};
use serde_json::{Value, json};

use crate::{run, single_route};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4700";

fn id(reply: &Reply) -> &str {
    reply.header("x-request-id").unwrap()
}

async fn access_record(redan: &Redan, reply: &Reply) -> Value {
    let is_it = |record: &Value| record["event"] == "access" && record["request_id"] == id(reply);
    eventually("an access record", async || {
        redan.audit().into_iter().find(is_it)
    })
    .await
}

#[tokio::test]
async fn the_access_log_has_the_verdict_and_the_cache_status_and_no_query() {
    let origin = Origin::scripted(async |_| {
        let response = Response::builder().header("cache-control", "max-age=600");
        response.body("content".into()).unwrap()
    })
    .await;
    let routes = single_route(&origin)
        + "waf_profile = 'p'\ncache_profile = 'c'\n[waf_profile.p]\n[cache_profile.c]\n";
    let redan = run(&format!("{routes}[access_log]\n")).await;
    let agent = r#"odd" waf=allow \ %REQ(cookie)%"#;
    let headers = [
        ("user-agent", agent),
        ("cookie", "a=hunter2"),
        ("x-request-id", "chosen"),
    ];
    let fetch = async |target: &str| send(redan.http, request("GET", target, &headers, "")).await;
    let miss = fetch("/page?token=hunter2").await;
    assert_ne!(id(&miss), "chosen");
    assert_eq!(origin.last().header("x-request-id"), Some(id(&miss)));
    let hit = fetch("/page?token=hunter2").await;
    let block = fetch("/page?id=1'%20or%20'1'='1").await;

    let record = access_record(&redan, &miss).await;
    let expected = json!({
        "client": "127.0.0.1", "method": "GET", "scheme": "http", "host": "localhost", "path": "/page",
        "status": 200, "bytes_sent": 7, "route": "/{*rest}", "user_agent": agent, "waf": null,
        "upstream": origin.address.to_string(), "cache": miss.header("cache-status"),
    });
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&record[name], value, "{name} in {record}");
    }
    let record = access_record(&redan, &hit).await;
    assert!(
        record["cache"].as_str().unwrap().contains("hit") && record["upstream"].is_null(),
        "{record}"
    );
    assert_eq!(access_record(&redan, &block).await["waf"], "block");
    assert!(!redan.process.stdout().contains("hunter2"));

    let text =
        format!("{routes}[access_log]\nformat = 'text'\npath = 'access.log'\nquery = true\n");
    redan.reload(&text).await;
    let lines = || fs::read_to_string(redan.path("access.log")).unwrap_or_default();
    until("a line", async || {
        fetch("/page?id=1'%20or%20'1'='1").await;
        lines().contains('\n')
    })
    .await;
    let text = lines();
    let line = text.lines().next().unwrap();
    assert!(
        line.contains(" 127.0.0.1 GET localhost /page?id=1'%20or%20'1'='1 HTTP/1.1 400 "),
        "{line}"
    );
    assert!(
        line.ends_with(&format!(
            r#" waf=block route="/{{*rest}}" cache="-" agent={agent}"#
        )),
        "{line}"
    );

    fs::rename(redan.path("access.log"), redan.path("access.log.1")).unwrap();
    redan.process.signal(redan_harness::Signal::USR1);
    until("a new file", async || {
        fetch("/rotated").await;
        lines().contains("/rotated")
    })
    .await;
}

/// An export request, a resource's spans and a scope's spans each only lead to the next.
#[derive(Message)]
struct Export {
    #[prost(message, repeated, tag = "1")]
    resources: Vec<Resource>,
}

#[derive(Message)]
struct Resource {
    #[prost(message, repeated, tag = "2")]
    scopes: Vec<Scope>,
}

#[derive(Message)]
struct Scope {
    #[prost(message, repeated, tag = "2")]
    spans: Vec<Span>,
}

#[derive(Message)]
struct Span {
    #[prost(bytes, tag = "1")]
    trace_id: Vec<u8>,
    #[prost(bytes, tag = "2")]
    span_id: Vec<u8>,
    #[prost(bytes, tag = "4")]
    parent_span_id: Vec<u8>,
    #[prost(string, tag = "5")]
    name: String,
    #[prost(message, repeated, tag = "9")]
    attributes: Vec<KeyValue>,
}

/// The spans that a collector has been sent, over either protocol.
fn spans(collector: &Origin, path: &str) -> Vec<Span> {
    let exports = collector
        .seen()
        .into_iter()
        .filter(|seen| seen.complete && seen.target == path);
    let exports = exports.map(|seen| {
        let frame = if path == "/v1/traces" { 0 } else { 5 };
        Export::decode(&seen.body[frame..]).unwrap()
    });
    let scopes = exports
        .flat_map(|export| export.resources)
        .flat_map(|of| of.scopes);
    scopes.flat_map(|scope| scope.spans).collect()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[tokio::test]
async fn traces_are_begun_or_continued_and_reach_the_collector() {
    let origin = Origin::saying("ok").await;
    let collector = Origin::scripted(async |_| {
        let (sender, body) = Body::channel();
        sender.data(vec![0; 5]);
        sender.trailers(&[("grpc-status", "0")]);
        Response::builder()
            .header("content-type", "application/grpc")
            .body(body)
            .unwrap()
    })
    .await;
    let routes = single_route(&origin);
    let redan = run(&format!("{routes}[tracing]\nsample_percent = 0\n")).await;
    get(redan.http, "/").await;
    let begun = origin.last().header("traceparent").unwrap().to_owned();
    assert!(
        begun.len() == 55 && begun.starts_with("00-") && begun.ends_with("-00"),
        "{begun}"
    );

    let grpc = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";
    let parent = format!("00-{TRACE}-00f067aa0ba90200-01");
    for (suffix, path) in [("", grpc), ("/v1/traces", "/v1/traces")] {
        let url = collector.url();
        redan
            .reload(&format!("{routes}[tracing]\notlp_url = '{url}{suffix}'\n"))
            .await;
        let span = eventually("a span", async || {
            send(
                redan.http,
                request(
                    "GET",
                    "/cart?token=hunter2",
                    &[("traceparent", &parent)],
                    "",
                ),
            )
            .await;
            spans(&collector, path).pop()
        })
        .await;
        assert_eq!(hex(&span.trace_id), TRACE);
        assert_eq!(hex(&span.parent_span_id), "00f067aa0ba90200");
        assert_eq!(span.name, "GET /{*rest}");
        let passed_on = format!("00-{TRACE}-{}-01", hex(&span.span_id));
        assert!(
            origin
                .seen()
                .iter()
                .any(|seen| seen.header("traceparent") == Some(&passed_on))
        );
        let attributes = format!("{:?}", span.attributes);
        assert!(
            attributes.contains("http://localhost/cart") && !attributes.contains("hunter2"),
            "{attributes}"
        );
    }
}
