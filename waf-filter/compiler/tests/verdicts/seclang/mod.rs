//! The SecLang language, on rules of our own. Every case runs on the compiled plan and on the plain
//! one, and they must agree.

mod collections;
mod control;
mod folding;
mod loading;
mod scores;
mod unphased;
mod variables;

use std::sync::Arc;

use redan_compiler::{Folder, Policy};
use redan_engine::plan::Chosen;
use redan_engine::request::Request;
use redan_engine::{Budget, Exchange, Offline, Plan};
use serde_json::{Value, json};

fn policy(text: &str, mut profile: Value) -> Policy {
    profile["mode"] = json!("off");
    profile["rules"] = json!(["main.conf"]);
    let policy = json!({ "profiles": { "default": profile }, "files": { "main.conf": text } });
    serde_json::from_value(policy).unwrap()
}

/// The compiled plan and the plain one, each with a host of its own.
struct Rules([(Arc<Plan>, Offline); 2]);

#[derive(Clone, Default)]
struct Case<'a> {
    target: &'a str,
    headers: Vec<(&'a str, &'a str)>,
    body: &'a str,
    response: &'a str,
}

fn get(target: &str) -> Case<'_> {
    Case {
        target,
        ..Case::default()
    }
}

fn post<'a>(content_type: &'a str, body: &'a str) -> Case<'a> {
    Case {
        headers: vec![("content-type", content_type)],
        body,
        ..get("/")
    }
}

impl Rules {
    fn new(text: &str) -> Self {
        Self::of(&policy(text, json!({})))
    }

    fn of(policy: &Policy) -> Self {
        let bundle = redan_compiler::compile(policy)
            .unwrap_or_else(|p| panic!("{p}"))
            .bundle;
        let plain = redan_compiler::plain_plan(policy, &mut Folder("none".into())).unwrap();
        let plans = [redan_compiler::load(&bundle).unwrap().plan, plain];
        Self(plans.map(|plan| (Arc::new(plan), Offline::default())))
    }

    fn hosts(&mut self, change: impl Fn(&mut Offline)) {
        self.0.iter_mut().for_each(|(_, host)| change(host));
    }

    fn run(&self, case: &Case<'_>) -> Exchange {
        let [fast, plain] = self.0.each_ref().map(|(plan, host)| {
            let method = if case.body.is_empty() { "GET" } else { "POST" };
            let pseudo = [
                (":method", method),
                (":path", case.target),
                (":authority", "a.test:81"),
            ];
            let pairs = pseudo
                .iter()
                .chain(&case.headers)
                .map(|(n, v)| (n.as_bytes(), v.as_bytes()));
            let (chosen, host) = (
                Chosen::new(plan, plan.fallback).unwrap(),
                Box::new(host.clone()),
            );
            let mut exchange = Exchange::new(
                chosen,
                Request::from_headers(pairs),
                &Budget::default(),
                host,
            );
            if exchange.run_request(case.body.as_bytes()).is_none() {
                let headers = [
                    (":status", "200"),
                    ("content-type", "text/html; charset=utf-8"),
                ];
                let headers = headers.map(|(n, v)| (n.as_bytes(), v.as_bytes()));
                exchange.run_response(headers, case.response.as_bytes());
            }
            exchange.finish();
            exchange
        });
        let result = |e: &Exchange| {
            (
                e.findings().to_vec(),
                e.status(),
                ["a", "b", "c"].map(|v| e.variable(v)),
            )
        };
        assert_eq!(result(&fast), result(&plain));
        fast
    }

    /// The ids that were logged, and the status of the refusal if there is one.
    fn verdict(&self, case: &Case<'_>) -> String {
        let exchange = self.run(case);
        let status = exchange.status().filter(|_| exchange.is_decided());
        exchange.rules().join(" ") + &status.map_or(String::new(), |status| format!(" -> {status}"))
    }

    fn variable(&self, case: &Case<'_>, name: &str) -> String {
        String::from_utf8(self.run(case).variable(name).unwrap_or_default()).unwrap()
    }
}
