use std::io::Write;

use flate2::write::GzEncoder;
use redan_harness::{Origin, Site, request, send, until};
use serde_json::json;

use super::{APP, INJECTION, failure, json, redan, text};
use crate::{run, single_route, site};

fn line(number: usize, request: &str) -> String {
    let (minute, second) = (number / 60 % 60, number % 60);
    format!(
        "203.0.113.7 - - [26/Dec/2026:10:{minute:02}:{second:02} +0000] \"{request} HTTP/1.1\" 200 5 \"-\" \"Mozilla/5.0\"\n"
    )
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

/// More lines than one batch holds: every thousandth is an injection, and every 500th has a word.
fn with_log(profile: &str) -> Site {
    let site = site(&format!("{APP}[waf_profile.p]\n{profile}"));
    let log: String = (1..=5000)
        .map(|number| match (number % 1000, number % 500) {
            (0, _) => line(number, &format!("GET /item?id={INJECTION}&token=hunter2")),
            (_, 1) => line(number, "GET /<b>?q=espresso"),
            (_, 2) => line(number, "POST /cart"),
            _ => line(number, &format!("GET /page/{number}")),
        })
        .collect();
    site.write("access.log", &log);
    let (first, second) = log.split_at(log.len() / 2);
    site.write(
        "saved.gz",
        [
            gzip(&format!("\u{feff}{first}")),
            gzip(&second.replace('\n', "\r\n")),
        ]
        .concat(),
    );
    site
}

#[test]
fn a_log_is_summed_up_by_rule_route_and_field_with_what_it_lacked() {
    let site = with_log("");
    let report = json(&site, "replay", &["access.log"]);
    assert_eq!(report["verdicts"], json!({"pass": 4995, "block": 5}));
    assert_eq!(
        report["blocked_by_rule"],
        json!({"sql-condition": 5, "sql-tautology": 5})
    );
    assert_eq!(report["blocked_by_route"], json!({"/{*rest}": 5}));
    assert_eq!(report["blocked_by_field"], json!({"query:id": 5}));
    assert_eq!(
        report["lacking"],
        json!({"body": 10, "headers": 5000, "host": 5000})
    );
    let examples = report["rules"]["sql-condition"]["examples"]
        .as_array()
        .unwrap();
    assert_eq!(
        Vec::from_iter(examples.iter().map(|own| &own["place"])),
        ["access.log:1000", "access.log:2000", "access.log:3000"]
    );
    assert!(!report.to_string().contains("hunter2"));
    let saved = json(&site, "replay", &["saved.gz"]).to_string();
    assert_eq!(saved.replace("saved.gz", "access.log"), report.to_string());

    let status = |arguments: &[&str]| {
        redan(&site, "replay", &[&["access.log"], arguments].concat())
            .status
            .code()
    };
    assert_eq!(status(&["--tolerate", "4"]), Some(1));
    assert_eq!(status(&["--tolerate", "5"]), Some(0));
    assert_eq!(status(&["--fail-on", "changes"]), Some(2));
}

#[test]
fn two_policies_are_compared_in_the_terminal_and_on_a_page_where_traffic_stays_text() {
    let site = with_log("deny_patterns = ['espresso']\nexclusions = [{ field = 'query:id' }]\n");
    site.write("old.toml", site.expand(&format!("{APP}[waf_profile.p]\n")));
    site.write("odd.log", "<script>alert(1)</script>\n");
    let arguments = [
        "access.log",
        "odd.log",
        "--against",
        "old.toml",
        "--html",
        "report.html",
    ];
    let shown = text(&site, "replay", &arguments);
    assert!(
        shown.contains("10 passed before, now blocked\n         10  deny-pattern"),
        "{shown}"
    );
    assert!(
        shown.contains("5 blocked before, now passing\n          5  sql-condition"),
        "{shown}"
    );
    let page = std::fs::read_to_string(site.path("report.html")).unwrap();
    assert!(
        page.contains("&lt;script&gt;alert(1)") && page.contains("<rect "),
        "{page}"
    );
    assert!(
        !page.contains("<script") && !page.contains("hunter2"),
        "{page}"
    );

    let status = |more: &[&str]| {
        redan(&site, "replay", &[&arguments[..4], more].concat())
            .status
            .code()
    };
    assert_eq!(status(&["--tolerate", "14"]), Some(1));
    assert_eq!(
        status(&["--fail-on", "new-blocks", "--tolerate", "10"]),
        Some(0)
    );
    assert!(
        failure(&site, "replay", &["--html", "access.log", "odd.log"]).contains("would overwrite")
    );
}

#[test]
fn what_cannot_be_read_is_counted_and_shown() {
    let site = with_log("");
    let good = line(1, "GET /");
    site.write(
        "mixed.log",
        format!(
            "{good}\n{}{{\"method\": \n{}\n{good}",
            line(1, r"\x16\x03 /"),
            "x".repeat(2 << 20)
        ),
    );
    site.write("cut.gz", &gzip(&good.repeat(3))[..40]);
    site.write("wide.log", b"\xff\xfe1\x00");
    let files = ["mixed.log", "cut.gz", "wide.log"];
    let report = json(&site, "replay", &files);
    assert_eq!(
        (&report["requests"], &report["unreadable"]["count"]),
        (&json!(2), &json!(5))
    );
    let shown = text(&site, "replay", &files);
    for expected in [
        "mixed.log:3: the request line is not HTTP",
        "mixed.log:4: the line is not a whole JSON object",
        "mixed.log:5: the line is longer than 1 MiB",
        "cut.gz:1: the rest cannot be read",
        "the file is UTF-16",
    ] {
        assert!(shown.contains(expected), "{expected} in {shown}");
    }
    assert!(failure(&site, "replay", &files).contains("to its end"));
    assert!(redan(&site, "replay", &["mixed.log"]).status.success());
    failure(&site, "replay", &["mixed.log", "--fail-on", "unreadable"]);
    assert!(failure(&site, "replay", &["wide.log"]).contains("no request"));
    assert!(failure(&site, "replay", &["missing.log"]).contains("cannot read missing.log"));
}

#[tokio::test]
async fn our_own_logs_replay_to_the_verdicts_that_they_recorded() {
    let origin = Origin::saying("ok").await;
    let routes = single_route(&origin) + "waf_profile = 'p'\n[waf_profile.p]\n";
    let config = |format: &str, query| {
        format!(
            "{routes}[access_log]\nformat = '{format}'\npath = '{format}-{query}.log'\nquery = {query}\n"
        )
    };
    let redan = run(&config("json", true)).await;
    for (format, query) in [("json", true), ("text", true), ("json", false)] {
        redan.save(&config(format, query));
        let file = format!("{format}-{query}.log");
        let log = || std::fs::read_to_string(redan.path(&file)).unwrap_or_default();
        let fetch = async |target: &str, agent| {
            send(
                redan.http,
                request("GET", target, &[("user-agent", agent)], ""),
            )
            .await
            .status
        };
        until("the log", async || {
            fetch("/", "a").await == 200 && !log().is_empty()
        })
        .await;
        assert_eq!(fetch(&format!("/a?id={INJECTION}"), "a").await, 400);
        assert_eq!(fetch("/last", "\" <script>alert(1)</script>").await, 400);
        until("the last line", async || {
            log().contains("/last") && log().ends_with('\n')
        })
        .await;

        let report = json(&redan, "replay", &[&file]);
        assert_eq!(report["unreadable"]["count"], 0, "{report}");
        assert_eq!(
            report["blocked_by_field"]["header:user-agent"], 1,
            "{report}"
        );
        assert_eq!(
            report["blocked_by_field"]["query:id"].is_null(),
            !query,
            "{report}"
        );
        assert_eq!(report["lacking"]["query"].is_null(), query, "{report}");
    }
}
