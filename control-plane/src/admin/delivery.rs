//! Makes a change, and waits for the nodes to have it.

use std::collections::BTreeMap;
use std::time::Duration;

use http::StatusCode;
use redan_config::text::printable;
use redan_fleet::store::Unavailable;
use redan_xds::{Hub, Service, Topic};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout_at};

pub const DEFAULT_TIMEOUT_SECS: u16 = 5;

pub type Refusal = (StatusCode, String);

/// The Envoys that were connected to this replica when the change was made, by their ids.
#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub acknowledged: Vec<String>,
    pub unacknowledged: Vec<String>,
}

impl Report {
    pub fn status(&self) -> StatusCode {
        match self.unacknowledged.is_empty() {
            true => StatusCode::OK,
            false => StatusCode::GATEWAY_TIMEOUT,
        }
    }
}

/// Runs work that may wait for the store.
pub fn attempt<T>(work: impl FnOnce() -> anyhow::Result<T>) -> Result<T, Refusal> {
    tokio::task::block_in_place(work).map_err(|error| {
        let status = match error.is::<Unavailable>() {
            true => StatusCode::SERVICE_UNAVAILABLE,
            false => StatusCode::BAD_REQUEST,
        };
        (status, format!("{}\n", printable(&format!("{error:#}"))))
    })
}

/// Waits until each node that follows the topic now has it as of `serial`, or has left.
pub async fn acknowledgements(
    hub: &Hub,
    topic: Topic,
    serial: u64,
    timeout_secs: Option<u16>,
) -> Report {
    let timeout = timeout_secs.unwrap_or(DEFAULT_TIMEOUT_SECS);
    let deadline = Instant::now() + Duration::from_secs(timeout.into());
    let (mut news, mut streams) = (hub.news(), hub.followers(topic));
    loop {
        let (now, mut is_awaited) = (hub.followers(topic), false);
        for (number, (.., reached)) in streams.iter_mut().filter(|(_, stream)| stream.2 < serial) {
            *reached = now.get(number).map_or(*reached, |stream| stream.2);
            is_awaited |= *reached < serial && now.contains_key(number);
        }
        if !is_awaited || timeout_at(deadline, news.changed()).await.is_err() {
            break;
        }
        // Each look takes as long as there are nodes.
        sleep(Duration::from_micros(5 * streams.len() as u64)).await;
    }
    let mut nodes = BTreeMap::new();
    for (number, (id, service, reached)) in streams {
        // With standalone ECDS, a node has a stream for each of the topic's filters.
        let is_whole_node = service == Service::Ads || topic.0.len() == 1;
        *nodes
            .entry((id, is_whole_node.then_some(number)))
            .or_insert(true) &= reached >= serial;
    }
    let mut report = Report::default();
    for ((id, _), has_it) in nodes {
        match has_it {
            true => report.acknowledged.push(id),
            false => report.unacknowledged.push(id),
        }
    }
    report
}
