//! The open streams, the nodes that they add up to, and those that were turned away.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::{Feed, PolicyVersions, Progress};
use crate::auth::Identity;
use crate::stats::Stats;

/// A refused Envoy tries again within 30 s, so one that stays away for this long has left.
const REFUSAL_MEMORY: Duration = Duration::from_secs(90);
const MAX_REFUSALS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Service {
    Ads,
    Ecds,
}

/// Who is at the other end of a stream.
#[derive(Clone)]
pub struct Caller {
    /// Only its own claim, which need not be unique.
    pub id: String,
    /// What its certificate proves.
    pub identity: Option<String>,
    /// What selects its group: the certificate's names, or on loopback without TLS its id.
    pub names: Vec<Identity>,
    pub address: Option<IpAddr>,
    pub service: Service,
    pub envoy_version: Option<String>,
    pub lacks_v8: bool,
}

/// A node's id with its identity, so that one node cannot report as another.
pub(super) type Reporter = (String, Option<String>);

impl Caller {
    fn reporter(&self) -> Reporter {
        (self.id.clone(), self.identity.clone())
    }
}

/// How far a stream has come with one feed.
#[derive(Clone)]
pub(super) struct Standing {
    pub progress: Progress,
    /// The last generation that it accepted in full, and the versions in that.
    pub accepted: Option<(u64, PolicyVersions)>,
    /// How many purges it has acknowledged.
    pub purges: u64,
}

pub(super) struct Stream {
    pub caller: Caller,
    connected: Instant,
    pub feeds: BTreeMap<Feed, Standing>,
}

/// A connected Envoy. With standalone ECDS it has a stream for each filter.
#[derive(Clone)]
pub struct Node {
    pub id: String,
    pub identity: Option<String>,
    pub service: Service,
    pub group: Option<String>,
    pub envoy_version: Option<String>,
    pub lacks_v8: bool,
    pub connected: Instant,
    /// With what is being served now.
    pub progress: Progress,
    /// The last generation that it accepted in full.
    pub generation: Option<u64>,
    /// The filters' versions that it acknowledged by standalone ECDS.
    pub waf: Option<u64>,
    pub cache: Option<u64>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Refusal {
    pub node: String,
    pub reason: String,
}

#[derive(Default)]
pub(super) struct Roster {
    opened: u64,
    pub streams: BTreeMap<u64, Stream>,
    /// How many ADS streams each has, and the statistics that it last sent.
    stats: BTreeMap<Reporter, (usize, Option<Arc<Stats>>)>,
    refusals: BTreeMap<Refusal, Instant>,
}

impl Roster {
    pub fn connect(&mut self, caller: Caller) -> u64 {
        if caller.service == Service::Ads {
            self.stats.entry(caller.reporter()).or_default().0 += 1;
        }
        self.opened += 1;
        let stream = Stream {
            caller,
            connected: Instant::now(),
            feeds: BTreeMap::new(),
        };
        self.streams.insert(self.opened, stream);
        self.opened
    }

    pub fn disconnect(&mut self, stream: u64) {
        if let Some(Stream { caller, .. }) = self.streams.remove(&stream)
            && caller.service == Service::Ads
            && let Some((claims, _)) = self.stats.get_mut(&caller.reporter())
        {
            *claims -= 1;
            if *claims == 0 {
                self.stats.remove(&caller.reporter());
            }
        }
    }

    pub fn record_stats(&mut self, node: &Reporter, stats: Stats) {
        if let Some((_, last)) = self.stats.get_mut(node) {
            *last = Some(Arc::new(stats));
        }
    }

    /// Returns whether this is news.
    pub fn refuse(&mut self, refusal: Refusal) -> bool {
        if self.refusals.len() >= MAX_REFUSALS {
            self.refusals.retain(|_, at| at.elapsed() < REFUSAL_MEMORY);
        }
        if self.refusals.len() >= MAX_REFUSALS && !self.refusals.contains_key(&refusal) {
            return false;
        }
        let last = self.refusals.insert(refusal, Instant::now());
        last.is_none_or(|at| at.elapsed() >= REFUSAL_MEMORY)
    }

    /// A new file may admit them. Those that it does not will soon be refused again.
    pub fn forget_refusals(&mut self) {
        self.refusals.clear();
    }

    pub fn refusals(&self) -> Vec<Refusal> {
        let recent = (self.refusals.iter()).filter(|(_, at)| at.elapsed() < REFUSAL_MEMORY);
        recent.map(|(refusal, _)| refusal.clone()).collect()
    }

    /// In the order in which they connected. `served` gives a feed's present generation.
    pub fn nodes(&self, served: impl Fn(&Feed) -> Option<u64>) -> Vec<(Node, Option<Arc<Stats>>)> {
        let mut positions = BTreeMap::new();
        let mut nodes: Vec<Vec<&Stream>> = Vec::new();
        for (number, stream) in &self.streams {
            let caller = &stream.caller;
            let alone = (caller.service == Service::Ads).then_some(number);
            let key = (alone, &caller.id, &caller.identity, caller.address);
            let position = *positions.entry(key).or_insert(nodes.len());
            nodes.resize_with(positions.len(), Vec::new);
            nodes[position].push(stream);
        }
        let with_stats = |node: Node| {
            let stats = self.stats.get(&(node.id.clone(), node.identity.clone()));
            let stats = stats.filter(|_| node.service == Service::Ads);
            (node, stats.and_then(|(_, last)| last.clone()))
        };
        let nodes = nodes.iter().map(|streams| Node::of(streams, &served));
        nodes.map(with_stats).collect()
    }
}

impl Node {
    /// A node is as far as the least advanced of its streams.
    fn of(streams: &[&Stream], served: impl Fn(&Feed) -> Option<u64>) -> Self {
        let caller = streams[0].caller.clone();
        let feeds = || streams.iter().flat_map(|stream| &stream.feeds);
        let generation = |standing: &Standing| standing.accepted.map(|(number, _)| number);
        let mut node = Self {
            id: caller.id,
            identity: caller.identity,
            service: caller.service,
            group: None,
            envoy_version: caller.envoy_version,
            lacks_v8: caller.lacks_v8,
            connected: streams[0].connected,
            progress: feeds()
                .next()
                .map_or(Progress::Updating, |_| Progress::Accepted),
            generation: feeds().map(|(_, s)| generation(s)).min().flatten(),
            waf: None,
            cache: None,
        };
        for (feed, standing) in feeds() {
            match (&node.progress, &standing.progress) {
                (Progress::Rejected { .. }, _) => {}
                (_, Progress::Accepted) if generation(standing) == served(feed) => {}
                (_, Progress::Accepted) => node.progress = Progress::Updating,
                (_, other) => node.progress = other.clone(),
            }
            if let Feed::Filter(group, _) = feed {
                node.group.clone_from(group);
                let versions = standing.accepted.map(|(_, versions)| versions);
                match feed.has_cache() {
                    true => node.cache = versions.map(|versions| versions.cache),
                    false => node.waf = versions.map(|versions| versions.waf),
                }
            }
        }
        node
    }
}
