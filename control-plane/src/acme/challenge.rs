//! Gets an answer onto the gateways before the CA asks for it, since it asks only once.

use std::time::{Duration, Instant};

use anyhow::ensure;
use tokio::task::block_in_place;
use tokio::time::sleep;

use super::replicas::others_serve;
use crate::reload::Publisher;
use crate::xds::{Hub, Node, Service};

const POLL: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_mins(1);
const MAX_TOKEN: usize = 1024;

/// An answer that is served until this is dropped.
pub struct Offered<'a> {
    publisher: &'a Publisher,
    token: String,
}

impl<'a> Offered<'a> {
    pub async fn everywhere(
        publisher: &'a Publisher,
        token: &str,
        answer: &str,
    ) -> anyhow::Result<Self> {
        // It becomes part of a route (RFC 8555, section 8.3).
        let is_base64url = |b: u8| b.is_ascii_alphanumeric() || b"-_".contains(&b);
        ensure!(
            (1..=MAX_TOKEN).contains(&token.len()) && token.bytes().all(is_base64url),
            "the CA's token is malformed"
        );
        let token = token.to_owned();
        publisher.learned.send_modify(|learned| {
            learned.challenges.insert(token.clone(), answer.to_owned());
        });
        let offered = Self { publisher, token };
        let generation = block_in_place(|| publisher.revise())?;
        let started = Instant::now();
        loop {
            let gateways = gateways(&publisher.hub);
            let late = gateways
                .iter()
                .find(|node| node.generation < Some(generation));
            let cause = match late {
                Some(node) => format!("node {} did not take the challenge", node.id),
                None if gateways.is_empty() => "no Envoy is connected".to_owned(),
                None if !others_serve(&publisher.store, &offered.token) => {
                    "another replica's Envoys did not take the challenge".to_owned()
                }
                None => return Ok(offered),
            };
            ensure!(started.elapsed() < PATIENCE, cause);
            sleep(POLL).await;
        }
    }
}

impl Drop for Offered<'_> {
    fn drop(&mut self) {
        let learned = &self.publisher.learned;
        learned.send_if_modified(|learned| learned.challenges.remove(&self.token).is_some());
    }
}

/// An order that nobody could answer would count against the CA's limits.
pub async fn until_a_gateway_serves(hub: &Hub) {
    while gateways(hub).is_empty() {
        sleep(POLL).await;
    }
}

/// One that has never accepted anything has no listener, and must not hold up the others.
pub fn gateways(hub: &Hub) -> Vec<Node> {
    let nodes = hub.nodes().into_iter().map(|(node, _)| node);
    nodes
        .filter(|node| node.service == Service::Ads && node.generation.is_some())
        .collect()
}
