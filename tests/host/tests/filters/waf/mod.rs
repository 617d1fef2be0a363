//! The WAF module.

mod audit;
mod bodies;
mod challenge;
mod limits;
mod model;
mod policy;
mod released;
mod retries;
mod robustness;
mod seclang;
mod streams;
mod trial;

use redan_host::{Level, Outcome, Proxy, Request, Response};
use serde_json::{Value, json};

const ATTACK: &str = "' or 1=1--";
const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";

/// The route `default` blocks by this profile, and the route `shadow` only logs.
fn policy(profile: Value) -> Value {
    json!({
        "hold_headers": true,
        "profiles": { "p": profile },
        "routes": [
            { "name": "default", "profile": "p" },
            { "name": "shadow", "profile": "p", "shadow": true },
        ],
    })
}

fn start(policy: &Value) -> Proxy {
    let builder = Proxy::builder(redan_modules::WAF).hold_headers();
    builder
        .buffer_limit(64 << 20)
        .start(policy.to_string())
        .unwrap()
}

fn waf(profile: Value) -> Proxy {
    start(&policy(profile))
}

fn post(content_type: &str, body: impl AsRef<[u8]>) -> Request {
    Request::new("POST", "/")
        .header("content-type", content_type)
        .body(body)
}

fn send(proxy: &Proxy, request: &Request) -> Outcome {
    proxy.send(request, &Response::ok("from the origin"))
}

fn status(proxy: &Proxy, request: &Request) -> u16 {
    send(proxy, request).status()
}

/// The audit records since the last call.
fn records(proxy: &Proxy) -> Vec<Value> {
    let logs = proxy.take_logs().into_iter();
    logs.inspect(|log| assert_eq!(log.level, Level::Warn, "{}", log.text))
        .map(|log| serde_json::from_str(&log.text).unwrap())
        .collect()
}

/// A small generator, so that a failure repeats.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self
            .0
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        (self.0 >> 33) as usize % bound
    }
}
