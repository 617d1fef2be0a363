use std::ops::ControlFlow;

use serde_json::json;

use super::{MissingPart, Record, Request, cut};

fn records(file: &str) -> Vec<Result<Record, String>> {
    let mut records = Vec::new();
    cut("", file.as_bytes(), &mut |_, piece| {
        records.push(piece.parse());
        ControlFlow::Continue(())
    });
    records
}

fn only_request(file: &str) -> Request {
    match records(file).remove(0) {
        Ok(Record::Request(request)) => request,
        Ok(_) => panic!("no request in {file}"),
        Err(cause) => panic!("{cause}: {file}"),
    }
}

fn entry(request: serde_json::Value) -> Request {
    only_request(&format!(
        "{:#}",
        json!({"log": {"creator": {}, "entries": [{"request": request}]}})
    ))
}

#[test]
fn each_log_format_gives_the_same_request() {
    for line in [
        r#"203.0.113.7 - Ada L [26/Dec/2026:11:00:00 +0100] "GET http://h/a?b=\x22 HTTP/2.0" 200 5 "-" "an agent""#,
        r#"h 203.0.113.7 - - [26/Dec/2026:10:00:00 +0000] "GET /a?b=\" HTTP/2.0" 200 5 "-" "an agent" "extra""#,
        r#"2026-12-26T10:00:00.5Z 203.0.113.7 GET h /a?b=" HTTP/2 200 5 1ms route="/" cache="-" agent=an agent"#,
        r#"2026-12-26T10:00:01Z stdout F {"time": "2026-12-26T10:00:00Z", "method": "GET", "uri": "/a", "args": "b=\"",
            "protocol": "HTTP/2.0", "host": "h", "http_user_agent": "an agent", "remote_addr": "203.0.113.7"}"#,
        r#"{"time": "2026-12-26T10:00:00+00:00", "method": "GET", "path": "/a", "request_query": "b=\"",
            "request_proto": "HTTP/2.0", "vhost": "h", "http_user_agent": "an agent", "remote_addr": "203.0.113.7"}"#,
        r#"{"@timestamp": "2026-12-26T10:00:00Z", "request": "GET /a?b=\" HTTP/2.0", "uri": "/a",
            "serverName": "h", "userAgent": "an agent", "clientIP": "203.0.113.7"}"#,
        r#"{"start_time": "2026-12-26T10:00:00.5Z", "method": "GET", "path": "/a?b=\"", "protocol": "HTTP/2",
            "authority": "h", "user_agent": "an agent", "downstream_remote_address": "[::ffff:203.0.113.7]:5"}"#,
    ] {
        let line = line.replace('\n', "");
        for line in [json!({"log": line, "stream": "stdout"}).to_string(), line] {
            let request = only_request(&line);
            assert_eq!(request.target, b"/a?b=\"", "{line}");
            assert_eq!(
                (request.host.as_deref(), request.protocol),
                (Some("h"), "HTTP/2"),
                "{line}"
            );
            assert_eq!(
                request.header("user-agent"),
                Some(&b"an agent"[..]),
                "{line}"
            );
            assert_eq!(request.client, "203.0.113.7".parse().ok(), "{line}");
            assert_eq!(request.time, Some(1_798_279_200), "{line}");
        }
    }
}

#[test]
fn other_proxies_and_load_balancers_give_the_same_request() {
    let native = "--1a2b3c4d-A--\n[26/Dec/2026:10:00:00 +0000] id 203.0.113.7 5 10.0.0.1 80\n\
                  --1a2b3c4d-B--\nGET /a?b=c HTTP/1.1\nHost: h\n\n--1a2b3c4d-Z--\n";
    let lines = [
        r#"h 203.0.113.7 - "" [26/Dec/2026:10:00:00 +0000] "GET /a?b=c HTTP/1.1" 200 5"#,
        r#"{"ts": 1798279200.5, "request": {"remote_ip": "10.0.0.1", "client_ip": "203.0.113.7", "proto": "HTTP/1.1",
            "method": "GET", "host": "h", "uri": "/a?b=c", "headers": {"Accept": ["*/*"]}}}"#,
        r#"{"ClientHost": "203.0.113.7", "RequestHost": "h", "RequestMethod": "GET", "RequestPath": "/a?b=c",
            "RequestProtocol": "HTTP/1.1", "StartUTC": "2026-12-26T10:00:00.1Z"}"#,
        r#"Dec 26 10:00:00 lb haproxy[7]: 203.0.113.7:5 [26/Dec/2026:10:00:00.123] in app/one 0/0/1/2/3 200 5 - - ---- 1/1/0/0/0 0/0
            "GET https://h/a?b=c HTTP/2.0""#,
        r#"https 2026-12-26T10:00:00.1Z app/lb/1 203.0.113.7:5 10.0.0.1:80 0.0 0.1 0.0 200 200 5 5 "GET https://h/a?b=c HTTP/1.1" "agent" - -"#,
        "2026-12-26\t10:00:00\tFRA2\t5\t203.0.113.7\tGET\td.example\t/a\t200\t-\tagent\tb=c\t-\tHit\tid\th\thttps",
        r#"{"timestamp": "2026-12-26T10:00:00Z", "httpRequest": {"requestMethod": "GET", "requestUrl": "https://h/a?b=c",
            "remoteIp": "203.0.113.7"}}"#,
        r#"{"timeStamp": "2026-12-26T10:00:00+00:00", "properties": {"clientIP": "203.0.113.7", "httpMethod": "GET",
            "originalRequestUriWithArgs": "/a?b=c", "requestUri": "/a", "originalHost": "h"}}"#,
        r#"{"EdgeStartTimestamp": "2026-12-26T10:00:00Z", "ClientIP": "203.0.113.7", "ClientRequestHost": "h",
            "ClientRequestMethod": "GET", "ClientRequestURI": "/a?b=c"}"#,
    ];
    for record in lines
        .map(|line| line.replace('\n', ""))
        .into_iter()
        .chain([native.to_owned()])
    {
        let request = only_request(&record);
        assert_eq!(
            (
                &request.target[..],
                request.host.as_deref(),
                request.client,
                request.time
            ),
            (
                &b"/a?b=c"[..],
                Some("h"),
                "203.0.113.7".parse().ok(),
                Some(1_798_279_200)
            ),
            "{record}"
        );
    }
}

#[test]
fn a_path_that_may_have_lost_its_query_says_so() {
    for (keys, target, lacks_query) in [
        (r#""path": "/a", "vhost": "h", "qs": "b""#, "/a", true),
        (
            r#""path": "/a", "vhost": "h", "request_query": "-""#,
            "/a",
            false,
        ),
        (r#""uri": "/a?x", "args": "b""#, "/a%3Fx?b", false),
        (r#""request_uri": "/a?b", "args": "c""#, "/a?b", false),
        (r#""path": "/a", "authority": "h""#, "/a", false),
    ] {
        let request = only_request(&format!(r#"{{"method": "GET", {keys}}}"#));
        assert_eq!(request.target, target.as_bytes());
        assert_eq!(
            request.gaps.contains(&MissingPart::Query),
            lacks_query,
            "{keys}"
        );
    }
}

#[test]
fn envoys_and_istios_text_give_the_host_the_client_and_the_route() {
    let start = r#"[2026-12-26T10:00:00.000Z] "POST /a HTTP/1.1" 200 -"#;
    let envoy = only_request(&format!(
        r#"{start} 3 5 1 1 "10.0.0.1, 10.0.0.2" "agent" "id" "h" "10.0.0.9:80""#
    ));
    assert_eq!(
        (envoy.host.as_deref(), envoy.client),
        (Some("h"), "10.0.0.1".parse().ok())
    );
    let istio = only_request(&format!(
        r#"{start} via_upstream - "-" 3 5 1 1 "-" "agent" "id" "h" "10.0.0.9:80" out 10.0.0.3:1 10.0.0.3:80 10.0.0.4:5 - shop"#
    ));
    assert_eq!(
        (istio.envoy_route.as_deref(), istio.client),
        (Some("shop"), "10.0.0.4".parse().ok())
    );
    assert_eq!(istio.header("user-agent"), Some(&b"agent"[..]));
}

#[test]
fn a_har_entry_becomes_what_was_sent() {
    let pairs = |pairs: &[(&str, &str)]| {
        Vec::from_iter(pairs.iter().map(|(n, v)| json!({"name": n, "value": v})))
    };
    let request = entry(json!({
        "method": "POST", "url": "https://me:secret@h/é b?c#d", "httpVersion": "h3",
        "headers": pairs(&[(":path", "/"), ("Content-Length", "99"), ("Content-Encoding", "gzip"), ("A", "1\n2")]),
        "cookies": pairs(&[("a", "1"), ("b", "2")]),
        "postData": {"mimeType": "application/x-www-form-urlencoded", "text": "", "params": pairs(&[("q", "a&b %3D")])},
    }));
    assert_eq!(
        (request.host.as_deref(), request.target.as_slice()),
        (Some("h"), &b"/%C3%A9%20b?c"[..])
    );
    assert_eq!(request.body, b"q=a%26b%20%3D");
    let headers = request
        .headers
        .iter()
        .map(|(name, value)| format!("{name}: {}", value.escape_ascii()));
    assert_eq!(
        Vec::from_iter(headers),
        [
            "a: 1",
            "a: 2",
            "cookie: a=1; b=2",
            "content-type: application/x-www-form-urlencoded",
            "content-length: 13"
        ]
    );
    assert!(request.gaps.is_empty());

    let with = |more: serde_json::Value| {
        entry(json!({"method": "PUT", "url": "http://h", "bodySize": 2, "postData": more}))
    };
    assert_eq!(
        with(json!({"text": "AP8=", "encoding": "base64"})).body,
        b"\0\xff"
    );
    assert!(
        with(json!({"text": "{"}))
            .gaps
            .contains(&super::MissingPart::Body)
    );
    assert!(with(json!(null)).gaps.contains(&super::MissingPart::Body));
    let upload = with(
        json!({"mimeType": "multipart/form-data; boundary=x", "params": [{"name": "f", "fileName": "a"}]}),
    );
    assert_eq!(
        upload.body,
        b"--x\r\nContent-Disposition: form-data; name=\"f\"; filename=\"a\"\r\n\r\n\r\n--x--\r\n"
    );
}

#[test]
fn a_bad_har_entry_spares_the_others_and_a_cut_file_says_so() {
    let file = r#"{"log": {"entries": [
        {"request": {"method": "GET", "url": "http://h/\ud800"}, "response": {"text": "\ud800"}},
        {"request": {"method": "GET", "url": "data:,a"}},
        {"request": {"method": "GET", "url": "wss://h/"}},
        {"request": {"me"#;
    let [bad, data, socket, rest] = &records(file)[..] else {
        panic!("not four records")
    };
    assert!(
        bad.is_err()
            && matches!(
                (data, socket),
                (Ok(Record::Other(_)), Ok(Record::Request(_)))
            )
    );
    assert!(
        rest.as_ref()
            .is_err_and(|cause| cause.contains("the rest cannot be read"))
    );
}
