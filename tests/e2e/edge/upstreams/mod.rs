//! Upstreams with several endpoints, their health, and TLS towards them.

mod balancing;
mod faults;
mod health;
mod retries;
mod servers;
mod tls;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use redan_harness::http::Response;
use redan_harness::{Client, Origin, Redan, Reply, Seen, Version, free_address};

/// Probes that a loaded machine does not fail.
const PATIENT: &str = "health_check.timeout_secs = 60";
const UNPROBED: &str = "health_check.enabled = false";

/// An origin that answers with its name, and with a status that a test can change.
struct Server {
    origin: Origin,
    status: Arc<AtomicU16>,
}

impl Server {
    async fn new(name: &'static str) -> Self {
        Self::at(free_address(), name).await
    }

    async fn at(address: SocketAddr, name: &'static str) -> Self {
        let status = Arc::new(AtomicU16::new(200));
        let current = status.clone();
        let script = move |_| {
            let response = Response::builder().status(current.load(Ordering::Relaxed));
            std::future::ready(response.body(name.into()).unwrap())
        };
        let origin = Origin::at(address, script).await;
        Self { origin, status }
    }

    fn answer(&self, status: u16) {
        self.status.store(status, Ordering::Relaxed);
    }

    fn url(&self) -> String {
        self.origin.url()
    }

    fn by_name(&self) -> String {
        format!("localhost:{}", self.origin.address.port())
    }

    fn asked(&self, target: &str) -> Vec<Seen> {
        let mut seen = self.origin.seen();
        seen.retain(|seen| seen.target == target);
        seen
    }
}

/// An upstream, and the route `/NAME` to it.
fn upstream(name: &str, keys: &str) -> String {
    format!("[upstreams.{name}]\n{keys}\n[[route]]\npath = '/{name}'\nupstream = '{name}'\n")
}

fn pool(name: &str, urls: &[String], keys: &str) -> String {
    upstream(name, &format!("endpoints = {urls:?}\n{keys}"))
}

/// How often each body came in answer to so many requests, one after another.
async fn tally(redan: &Redan, target: &str, requests: usize) -> BTreeMap<String, usize> {
    let mut client = Client::connect(redan.http, Version::Http1).await;
    let mut bodies = BTreeMap::new();
    for _ in 0..requests {
        *bodies.entry(client.get(target).await.text()).or_default() += 1;
    }
    bodies
}

/// Who answers, as `a b`. An even share of three is missed once in 10^10 times.
async fn serving(redan: &Redan, target: &str) -> String {
    Vec::from_iter(tally(redan, target, 60).await.into_keys()).join(" ")
}

async fn until_serving(redan: &Redan, target: &str, expected: &str) {
    let what = format!("{target} to be served by {expected}");
    redan_harness::until(&what, async || serving(redan, target).await == expected).await;
}

fn assert_unavailable(reply: &Reply) {
    let expected = (503, "upstream unavailable\n");
    assert_eq!((reply.status, &*reply.text()), expected);
}
