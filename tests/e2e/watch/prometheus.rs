//! The dashboard and the alerts of `envoy/`, against a real Prometheus.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use redan_harness::{Process, Redan, free_address, get, until};
use serde_json::{Value, json};

use super::{ANY_ROUTE, has_program, traffic};
use crate::site;

const ALERTS: &str = "prometheus/alerts.yml";
const CASES: &str = "prometheus/alerts.test.yml";

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../envoy")
        .join(name)
}

fn read(name: &str) -> Value {
    serde_saphyr::from_str(&fs::read_to_string(path(name)).unwrap()).unwrap()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn succeeds(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

pub fn check_page(redan: &Redan, page: &str) {
    if has_program("promtool", "--version") {
        redan.write("metrics.txt", page);
        let page = File::open(redan.path("metrics.txt")).unwrap();
        succeeds(
            Command::new("promtool")
                .args(["check", "metrics"])
                .stdin(page),
        );
    }
}

#[test]
fn every_alert_fires_in_its_case() {
    let cases = read(CASES);
    let checks = Vec::from_iter(items(&cases["tests"]).map(|case| &case["alert_rule_test"][0]));
    for rule in items(&read(ALERTS)["groups"]).flat_map(|group| items(&group["rules"])) {
        let fires = |check: &&Value| {
            check["alertname"] == rule["alert"] && check["exp_alerts"][0].is_object()
        };
        assert!(checks.iter().any(fires), "no case for {}", rule["alert"]);
    }
    if has_program("promtool", "--version") {
        succeeds(
            Command::new("promtool")
                .args(["check", "rules"])
                .arg(path(ALERTS)),
        );
        succeeds(
            Command::new("promtool")
                .args(["test", "rules"])
                .arg(path(CASES)),
        );
    }
}

/// The panels' queries and the variables', with "All" chosen.
fn of_dashboard() -> Vec<String> {
    let dashboard = read("grafana/redan.json");
    let targets = items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"]));
    let panels = targets.map(|target| target["expr"].as_str().unwrap().to_owned());
    let variables = items(&dashboard["templating"]["list"]).filter_map(|variable| {
        let query = variable["query"].as_str()?.strip_prefix("label_values(")?;
        let (series, label) = query.strip_suffix(')')?.rsplit_once(", ")?;
        Some(format!(
            "count by ({label}) ({series}) unless count({series})"
        ))
    });
    let fill = |query: String| {
        // With its fallback, a query that finds nothing would pass.
        let query = query
            .replace(" or vector(0)", "")
            .replace("$__rate_interval", "5m");
        (["$job", "$instance", "$route"].iter())
            .fold(query, |query, name| query.replace(name, ".*"))
    };
    panels.chain(variables).map(fill).collect()
}

/// Each series that an alert selects, which must also have the labels that the alert goes by.
fn of_alerts() -> Vec<String> {
    let selector =
        regex_automata::meta::Regex::new(r#"(?-u)\b(up|redan_\w+)\b(\{[\w=",]*\})?"#).unwrap();
    let label = regex_automata::meta::Regex::new(r"(?-u)\$labels\.\w+").unwrap();
    let mut queries = Vec::new();
    for rule in items(&read(ALERTS)["groups"]).flat_map(|group| items(&group["rules"])) {
        let expression = rule["expr"].as_str().unwrap();
        let summary = rule["annotations"]["summary"].as_str().unwrap();
        let named = label.find(summary).unwrap();
        let label = summary[named.range()].trim_start_matches("$labels.");
        let before = queries.len();
        queries.extend(selector.find_iter(expression).map(|found| {
            let series = &expression[found.range()];
            format!("count by ({label}) ({series}) unless count({series})")
        }));
        assert!(queries.len() > before, "{expression}");
    }
    queries
}

async fn finds_numbers(prometheus: SocketAddr, query: &str) -> bool {
    let encoded = utf8_percent_encode(query, NON_ALPHANUMERIC);
    let answer = get(prometheus, &format!("/api/v1/query?query={encoded}"))
        .await
        .json();
    assert_eq!(answer["status"], "success", "{query}: {answer}");
    items(&answer["data"]["result"]).any(|series| series["value"][1] != "NaN")
}

pub async fn every_query_finds_series(redan: &Redan) {
    if !has_program("prometheus", "--version") {
        return;
    }
    // For the metrics of certificates. It needs no Envoy, and its CA is a closed port.
    let acme = format!(
        "[server]\nlisten_http = '$HTTP'\nlisten_https = '$HTTPS'\nstate_dir = 'state'\n[xds]\nlisten = '$XDS'\n\
         [acme]\ndomains = ['app.test']\nagree_to_terms = true\ndirectory = 'https://{}/dir'\n{ANY_ROUTE}",
        free_address()
    );
    let acme = site(&acme).serve().await;
    let settings = json!({
        "global": {"scrape_interval": "1s"},
        "rule_files": [path(ALERTS)],
        "scrape_configs": [{"job_name": "redan", "static_configs": [{"targets": [redan.admin, acme.admin]}]}],
    });
    redan.write("prometheus.yml", settings.to_string());
    let address = free_address();
    let mut prometheus = Process::spawn(
        Command::new("prometheus")
            .arg(format!("--web.listen-address={address}"))
            .args(["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"])
            .current_dir(redan.path(".")),
    );
    prometheus.ready(address, "/-/ready").await;
    // Rates need traffic between two scrapes.
    let first = "redan_http_latency_seconds_count";
    until("a first scrape", async || {
        finds_numbers(address, first).await
    })
    .await;
    traffic(redan.http).await;
    let queries = [of_dashboard(), of_alerts()].concat();
    assert!(queries.len() > 40, "{queries:?}");
    for query in queries {
        until(&query, async || finds_numbers(address, &query).await).await;
    }
}
