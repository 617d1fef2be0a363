//! The open streams, the nodes that they add up to, and those that were turned away.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use redan_config::ports::Identity;
use redan_config::text::printable;
use redan_translate::{Feed, PolicyVersions};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::transport::Peer;
use crate::{Progress, Publication, Topic};

/// A refused Envoy tries again within 30 s, so one that stays away for this long has left.
const REFUSAL_MEMORY: Duration = Duration::from_secs(90);
const MAX_REFUSALS: usize = 1000;
/// The streams of an exported node come back one by one, each within 3 s.
const RECONNECTION: Duration = Duration::from_secs(10);

/// The discovery service that a stream uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Service {
    Ads,
    Ecds,
}

/// Who is at the other end of a stream.
#[derive(Clone)]
pub struct Client {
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

/// A node's id, identity and address, since ids need not be unique.
pub(super) type Place = (String, Option<String>, Option<IpAddr>);

impl Client {
    /// A node that has said no more of itself than its id.
    pub fn new(peer: &Peer, id: &str, service: Service) -> Self {
        let id = printable(&format!("{id:.1024}"));
        Self {
            identity: peer.name(),
            names: match peer.identities() {
                Some(proven) => proven.to_vec(),
                None => Vec::from_iter(Identity::parse(&id)),
            },
            id,
            address: peer.address().map(|address| address.ip()),
            service,
            envoy_version: None,
            lacks_v8: false,
        }
    }

    pub(super) fn place(&self) -> Place {
        (self.id.clone(), self.identity.clone(), self.address)
    }

    pub fn rank(&self) -> u32 {
        rank(&self.id, self.identity.as_deref(), self.address)
    }
}

/// Orders the nodes in the same way on every replica. The lowest try a new policy first.
fn rank(id: &str, identity: Option<&str>, address: Option<IpAddr>) -> u32 {
    let address = address.map(|address| address.to_canonical().to_string());
    let parts = [
        id,
        identity.unwrap_or_default(),
        address.as_deref().unwrap_or_default(),
    ];
    let hash = Sha256::digest(parts.join("\n"));
    u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]])
}

/// A node's stream for one feed.
pub struct Subscriber {
    pub id: String,
    pub feed: Feed,
    pub rank: u32,
    /// The token of the stage whose policy it was given, and what it has made of that.
    pub trial: Option<(u64, Progress)>,
}

/// What a stream's node has made of one publication.
pub(crate) struct Report<'a> {
    pub feed: &'a Feed,
    pub of: &'a Publication,
    /// Nothing if the stream has only filters of overlays.
    pub progress: Option<Progress>,
    /// With the WAF alone.
    pub waf: Option<Progress>,
    /// The topics that the node follows through this feed, and whether it has each as published.
    pub topics: Vec<(Topic, bool)>,
}

/// How far a stream has come with one feed.
#[derive(Clone)]
pub(super) struct FeedStatus {
    pub progress: Progress,
    /// The last generation that it accepted in full, and the versions in that.
    pub accepted: Option<(u64, PolicyVersions)>,
    pub trial: Option<(u64, Progress)>,
}

pub(super) struct Stream {
    pub client: Client,
    connected: Instant,
    pub feeds: BTreeMap<Feed, FeedStatus>,
    /// For each that it follows, the overlays' newest serial at which it had the topic whole.
    pub topics: BTreeMap<Topic, u64>,
}

impl Stream {
    /// Returns whether anything has changed.
    pub fn note_topics(&mut self, reports: &[Report<'_>]) -> bool {
        let mut topics = BTreeMap::new();
        for report in reports {
            for (topic, is_whole) in &report.topics {
                let before = self.topics.get(topic).copied().unwrap_or(0);
                topics.insert(*topic, if *is_whole { report.of.serial } else { before });
            }
        }
        std::mem::replace(&mut self.topics, topics) != self.topics
    }
}

/// A connected Envoy. With standalone ECDS it has a stream for each filter.
#[derive(Clone)]
pub struct Node {
    pub id: String,
    pub identity: Option<String>,
    pub rank: u32,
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
    /// The policy that it should enforce, if it takes part in a roll-out.
    pub waf_on_trial: Option<u64>,
}

/// A node that gets nothing, and why.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Refusal {
    pub node: String,
    pub reason: String,
}

#[derive(Default)]
pub(super) struct Registry {
    opened: u64,
    pub streams: BTreeMap<u64, Stream>,
    refusals: BTreeMap<Refusal, Instant>,
}

impl Registry {
    pub fn connect(&mut self, client: Client) -> u64 {
        self.opened += 1;
        let stream = Stream {
            client,
            connected: Instant::now(),
            feeds: BTreeMap::new(),
            topics: BTreeMap::new(),
        };
        self.streams.insert(self.opened, stream);
        self.opened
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

    pub fn not_following(&self, topic: Topic) -> Vec<String> {
        // Whether each follows it, and whether it has had the time to ask for it.
        let mut nodes = BTreeMap::<_, (bool, bool)>::new();
        for stream in self.streams.values() {
            let Client {
                id,
                identity,
                address,
                service,
                ..
            } = &stream.client;
            if *service == Service::Ecds {
                let (follows, has_settled) = nodes.entry((id, identity, address)).or_default();
                *follows |= stream.topics.contains_key(&topic);
                *has_settled |= stream.connected.elapsed() > RECONNECTION;
            }
        }
        let unwired = nodes
            .into_iter()
            .filter(|(_, (follows, has_settled))| *has_settled && !follows);
        unwired.map(|((id, ..), _)| id.clone()).collect()
    }

    /// A node that has never accepted anything may just lack the module's file.
    pub fn subscribers(&self) -> Vec<Subscriber> {
        let feeds = (self.streams.values()).flat_map(|s| s.feeds.iter().map(move |feed| (s, feed)));
        let proven = feeds.filter(|(_, (_, status))| status.accepted.is_some());
        let subscribers = proven.map(|(stream, (feed, status))| Subscriber {
            id: stream.client.id.clone(),
            feed: feed.clone(),
            rank: stream.client.rank(),
            trial: status.trial.clone(),
        });
        subscribers.collect()
    }

    /// In the order in which they connected. `served` gives a feed's present generation.
    pub fn nodes(&self, served: impl Fn(&Feed) -> Option<u64>) -> Vec<Node> {
        let mut positions = BTreeMap::new();
        let mut nodes: Vec<Vec<&Stream>> = Vec::new();
        for (number, stream) in &self.streams {
            let client = &stream.client;
            let alone = (client.service == Service::Ads).then_some(number);
            let key = (alone, &client.id, &client.identity, client.address);
            let position = *positions.entry(key).or_insert(nodes.len());
            nodes.resize_with(positions.len(), Vec::new);
            nodes[position].push(stream);
        }
        let nodes = nodes.iter().map(|streams| Node::of(streams, &served));
        nodes.collect()
    }
}

impl Node {
    /// A node is as far as the least advanced of its streams.
    fn of(streams: &[&Stream], served: impl Fn(&Feed) -> Option<u64>) -> Self {
        let client = streams[0].client.clone();
        let feeds = || streams.iter().flat_map(|stream| &stream.feeds);
        let generation = |status: &FeedStatus| status.accepted.map(|(number, _)| number);
        let mut node = Self {
            rank: client.rank(),
            id: client.id,
            identity: client.identity,
            service: client.service,
            group: None,
            envoy_version: client.envoy_version,
            lacks_v8: client.lacks_v8,
            connected: streams[0].connected,
            progress: feeds()
                .next()
                .map_or(Progress::Updating, |_| Progress::Accepted),
            generation: feeds().map(|(_, s)| generation(s)).min().flatten(),
            waf: None,
            cache: None,
            waf_on_trial: feeds()
                .find_map(|(_, s)| s.trial.as_ref().and(s.accepted))
                .map(|(_, v)| v.waf),
        };
        for (feed, status) in feeds() {
            match (&node.progress, &status.progress) {
                (Progress::Rejected { .. }, _) => {}
                (_, Progress::Accepted) if generation(status) == served(feed) => {}
                (_, Progress::Accepted) => node.progress = Progress::Updating,
                (_, other) => node.progress = other.clone(),
            }
            if let Feed::Filter(group, _) = feed {
                node.group.clone_from(group);
                let versions = status.accepted.map(|(_, versions)| versions);
                match feed.has_cache() {
                    true => node.cache = versions.map(|versions| versions.cache),
                    false => node.waf = versions.map(|versions| versions.waf),
                }
            }
        }
        node
    }
}
