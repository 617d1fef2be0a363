//! Policies compiled and run natively: request in, rules out.

mod clients;
mod conditions;
mod corpus;
mod incremental;
mod padding;
mod policy;
mod presets;
mod repeats;
mod seclang;
mod signatures;
mod turns;

use std::sync::Arc;

use redan_engine::plan::{Binding, Chosen};
use redan_engine::request::Request;
use redan_engine::{Budget, Exchange, Finding, Offline, Plan};

pub struct Waf(Arc<Plan>);

impl Waf {
    /// A WAF whose default profile is this JSON, loaded from its bundle.
    pub fn new(profile: &str) -> Self {
        let json = format!(r#"{{"profiles": {{"default": {profile}}}}}"#);
        let compiled = redan_compiler::compile(&serde_json::from_str(&json).unwrap()).unwrap();
        Self(Arc::new(
            redan_compiler::load(&compiled.bundle).unwrap().plan,
        ))
    }

    pub fn judge(&self, target: &str, headers: &[(&str, &str)], body: &[u8]) -> Vec<Finding> {
        self.exchange(target, headers, body).findings().to_vec()
    }

    pub fn exchange(&self, target: &str, headers: &[(&str, &str)], body: &[u8]) -> Exchange {
        self.exchange_as(self.0.fallback, target, headers, body)
    }

    pub fn exchange_as(
        &self,
        binding: Binding,
        target: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Exchange {
        let pseudo = [(":method", "POST"), (":path", target)];
        let pairs = pseudo
            .iter()
            .chain(headers)
            .map(|(n, v)| (n.as_bytes(), v.as_bytes()));
        let chosen = Chosen::new(&self.0, binding).unwrap();
        let mut exchange = Exchange::new(
            chosen,
            Request::from_headers(pairs),
            &Budget::default(),
            Box::new(Offline::default()),
        );
        exchange.run_request(body);
        exchange
    }

    pub fn query(&self, value: &str) -> Vec<Finding> {
        self.judge(&format!("/?v={}", encode(value)), &[], b"")
    }

    pub fn json(&self, target: &str, body: &str) -> Vec<Finding> {
        self.judge(
            target,
            &[("content-type", "application/json")],
            body.as_bytes(),
        )
    }
}

pub fn encode(text: &str) -> String {
    let escape = |byte: u8| match byte {
        b'/' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    text.bytes().map(escape).collect()
}

pub fn rules(findings: &[Finding]) -> Vec<&str> {
    findings
        .iter()
        .map(|finding| finding.rule.as_str())
        .collect()
}
