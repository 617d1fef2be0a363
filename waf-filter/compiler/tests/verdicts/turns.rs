//! Verdicts do not depend on where an inspection pauses, nor on what runs meanwhile.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use redan_engine::plan::Chosen;
use redan_engine::request::Request;
use redan_engine::{Budget, Decision, Exchange, Host, Offline, turns};
use redan_filter_api::{Cas, Error, SharedStore};
use serde_json::json;

use crate::{Waf, encode};

const VALUES: [&str; 9] = [
    "plain words",
    "1' or '1'='1",
    "<script>alert(1)</script>",
    "%253Cscript%253Ealert(1)",
    "PHNjcmlwdD5hbGVydCgxKTwvc2NyaXB0Pg==",
    r#"{"q": "1 union select a from b"}"#,
    "un/**/ion sel/**/ect 1",
    "EVIL",
    "Ev%69l thing",
];

fn wafs() -> [Waf; 2] {
    let directives = [
        r#"SecRule ARGS "@rx (?i)union\s+select" "id:1,phase:2,pass,log,t:urlDecode,t:removeComments,setvar:tx.n=+1""#,
        r#"SecRule ARGS "@contains evil" "id:2,phase:2,pass,log,multiMatch,t:lowercase,t:urlDecode,t:lowercase,setvar:tx.n=+10""#,
        r#"SecRule ARGS "@detectXSS" "id:3,phase:2,pass,log,t:urlDecode,t:urlDecode,chain""#,
        r#"SecRule MATCHED_VARS "@contains alert" "setvar:tx.n=+100""#,
        r#"SecRule TX:n "@ge 110" "id:4,phase:2,deny""#,
    ];
    [json!({}), json!({"mode": "off", "directives": directives})]
        .map(|own| Waf::new(&own.to_string()))
}

fn begin(waf: &Waf, headers: &[(&str, &str)], host: impl Host + Send + 'static) -> Exchange {
    let head = [(":method", "POST"), (":path", "/")];
    let pairs = head
        .iter()
        .chain(headers)
        .map(|(n, v)| (n.as_bytes(), v.as_bytes()));
    let chosen = Chosen::new(&waf.0, waf.0.fallback).unwrap();
    let mut exchange = Exchange::new(
        chosen,
        Request::from_headers(pairs),
        &Budget::default(),
        Box::new(host),
    );
    exchange.request_headers(false, true);
    exchange
}

/// The status, each finding's rule and field, and the rules' count.
fn verdict(exchange: &Exchange) -> impl PartialEq + std::fmt::Debug + use<> {
    let findings = exchange.findings().iter();
    let findings = Vec::from_iter(findings.map(|found| (found.rule.clone(), found.field.clone())));
    (exchange.status(), findings, exchange.variable("n"))
}

/// With so many harmless fields first, and so many spaces after each value.
fn body(is_json: bool, values: &[&str], (fields, spaces): (usize, usize)) -> Vec<u8> {
    let padding = (0..fields).map(|n| (format!("p{n}"), "a b".to_owned()));
    let own = (values.iter().enumerate())
        .map(|(n, value)| (format!("v{n}"), format!("{value}{}", " ".repeat(spaces))));
    let pairs = padding.chain(own).map(|(name, value)| match is_json {
        true => format!("\"{name}\":{}", json!(value)),
        false => format!("{name}={}", encode(&value).replace("%20", "+")),
    });
    match is_json {
        true => format!("{{{}}}", Vec::from_iter(pairs).join(",")).into(),
        false => Vec::from_iter(pairs).join("&").into(),
    }
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_padded_body_in_turns_among_others_gets_the_verdict_of_the_short_one() {
    let wafs = wafs();
    let values = prop::collection::vec(prop::sample::select(&VALUES[..]), 1..4);
    let padding = prop::sample::select(&[(3000, 1), (1, 20_000), (600, 140_000)][..]);
    let request = (0..2usize, any::<[bool; 2]>(), values, padding);
    let config = ProptestConfig {
        cases: 40,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    };
    proptest!(config, |(requests in prop::collection::vec(request, 3), order in prop::collection::vec(0..3usize, 50))| {
        let (mut expected, mut jobs) = (Vec::new(), Vec::new());
        for (waf, [is_json, is_zipped], values, padding) in requests {
            let kind = if is_json { "application/json" } else { "application/x-www-form-urlencoded" };
            let headers = [("content-type", kind), ("content-encoding", "gzip")];
            expected.push(verdict(&wafs[waf].exchange("/", &headers[..1], &body(is_json, &values, (0, 1)))));
            let mut exchange = begin(&wafs[waf], &headers[..1 + usize::from(is_zipped)], Offline::default());
            let bytes = body(is_json, &values, padding);
            let bytes = if is_zipped { gzip(&bytes) } else { bytes };
            let work = async move {
                let read = |range: Range<usize>| bytes[range].to_vec();
                exchange.request_body_in_turns(bytes.len(), true, read).await;
                verdict(&exchange)
            };
            jobs.push((Box::pin(work), None, 0));
        }
        for &index in order.iter().chain(&[0, 1, 2]).cycle() {
            if let (work, result @ None, pauses) = &mut jobs[index] {
                *result = turns::advance(work.as_mut());
                *pauses += usize::from(result.is_none());
            }
            if jobs.iter().all(|(_, result, _)| result.is_some()) {
                break;
            }
        }
        for ((_, result, pauses), expected) in jobs.into_iter().zip(expected) {
            prop_assert!(pauses > 0);
            prop_assert_eq!(result.unwrap(), expected);
        }
    });
}

/// Its clock is what the test says.
#[derive(Debug)]
struct Clocked(Arc<AtomicU64>);

impl Host for Clocked {
    fn client(&self) -> Option<std::net::SocketAddr> {
        None
    }
    fn server(&self) -> Option<std::net::SocketAddr> {
        None
    }
    fn protocol(&self) -> Vec<u8> {
        b"HTTP/1.1".into()
    }
    fn now(&self) -> Duration {
        Duration::from_secs(self.0.load(Relaxed))
    }
}

impl SharedStore for Clocked {
    fn get(&self, _: &[u8]) -> Result<(Vec<u8>, Cas), Error> {
        Err(Error::NotFound)
    }
    fn set(&self, _: &[u8], _: &[u8], _: Cas) -> Result<(), Error> {
        Err(Error::NotFound)
    }
}

#[test]
fn a_trickle_is_cut_and_steady_progress_is_not() {
    for (bytes_per_second, expected) in [(1, Some((61, 408))), (600, None)] {
        let clock = Arc::<AtomicU64>::default();
        let mut exchange = begin(
            &wafs()[0],
            &[("content-type", "text/plain")],
            Clocked(clock.clone()),
        );
        let refusal = (0..3600).find_map(|second| {
            clock.store(second as u64, Relaxed);
            match exchange.request_body(1 + second * bytes_per_second, false, |_| Vec::new()) {
                Decision::Refuse(status) => Some((second, status)),
                _ => None,
            }
        });
        assert_eq!(refusal, expected);
    }
}
