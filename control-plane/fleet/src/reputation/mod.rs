//! A score for each client that the WAF blocks, and the bans that it may lead to.
//!
//! Each replica counts what is reported to it, and adds the highest scores of the others.

mod scores;

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ipnet::IpNet;
use parking_lot::Mutex;
use redan_config::{Config, fleet, networks};
use redan_xds::{Hub, Topic};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::task::block_in_place;
use tokio::time::sleep;

use crate::bans::{Ban, Bans, Source};
use crate::overlay::FilterOverlay;
use crate::store::{Record, ReplicaReports, Store, Unavailable};
use scores::Scores;

const PERIOD: Duration = Duration::from_millis(500);
/// How many scores a replica tells the others, and how many its nodes get.
const SHARED: usize = 2000;
const SENT: usize = 1000;
/// Envoy keeps a counter for each value of the header.
const MAX_SENT_SCORE: f64 = 1000.0;
/// How long after a block its client can be banned for it. The other replicas' scores come late.
const SUSPICION: Duration = Duration::from_secs(3);

/// A request that the WAF blocked.
pub struct Block {
    pub client: IpAddr,
    pub peer: IpAddr,
    /// Someone else may have made the client send it, or have sent it in the client's name.
    pub may_be_induced: bool,
}

#[derive(Serialize, Deserialize)]
struct Shared {
    scores: Vec<(String, f32)>,
}

impl Record for Shared {
    const KIND: &str = "replicas/scores";
    const VERSION: u32 = 1;
}

/// Turns the blocks that nodes report into scores, and high scores into bans.
pub struct Reputation {
    configs: watch::Receiver<Arc<Config>>,
    overlay: FilterOverlay,
    bans: Arc<Bans>,
    reports: ReplicaReports<Shared>,
    state: Mutex<State>,
    pub counted: AtomicU64,
    pub ignored: AtomicU64,
    pub banned: AtomicU64,
}

#[derive(Default)]
struct State {
    scores: Scores,
    /// The clients with a new block since the last round.
    suspects: HashMap<IpNet, Instant>,
}

impl Reputation {
    /// The hub has the filter when this returns.
    pub fn new(
        store: Arc<Store>,
        hub: Arc<Hub>,
        bans: Arc<Bans>,
        configs: watch::Receiver<Arc<Config>>,
    ) -> Self {
        let overlay = FilterOverlay::new(hub, Topic(&[redan_translate::SCORES]));
        overlay.set([redan_translate::clients::scores(&BTreeMap::new())]);
        let (reports, (state, counted, ignored, banned)) =
            (ReplicaReports::new(store), Default::default());
        Self {
            configs,
            overlay,
            bans,
            reports,
            state,
            counted,
            ignored,
            banned,
        }
    }

    pub fn clients(&self) -> usize {
        self.state.lock().scores.len()
    }

    pub fn note(&self, is_gateway: bool, blocks: impl Iterator<Item = Block>) {
        let config = self.configs.borrow().clone();
        let Some(settings) = &config.fleet.reputation else {
            return;
        };
        let state = &mut *self.state.lock();
        for block in blocks {
            let peer = block.peer.to_canonical();
            // An Envoy may take anyone's word for the client's address. We take only a proxy's.
            let is_believed =
                block.client.to_canonical() == peer || settings.proxies.covers(peer.into());
            if !is_believed
                || !(is_gateway || settings.lists_proxies)
                || (block.may_be_induced && !settings.count_cross_site)
                || config
                    .fleet
                    .bans
                    .exempt
                    .covers(block.client.to_canonical().into())
            {
                self.ignored.fetch_add(1, Relaxed);
                continue;
            }
            self.counted.fetch_add(1, Relaxed);
            let client = networks::client(block.client, config.server.ipv6_prefix);
            state.scores.add(client);
            if state.suspects.len() < scores::MAX_CLIENTS {
                state.suspects.insert(client, Instant::now());
            }
        }
    }

    /// Never ends.
    pub async fn follow(self: Arc<Self>) -> anyhow::Result<()> {
        let (mut aged, mut sent) = (Instant::now(), Instant::now());
        let mut hub_has_scores = false;
        loop {
            sleep(PERIOD).await;
            let elapsed = std::mem::replace(&mut aged, Instant::now()).elapsed();
            let config = self.configs.borrow().clone();
            let Some(settings) = &config.fleet.reputation else {
                *self.state.lock() = State::default();
                if std::mem::take(&mut hub_has_scores) {
                    self.send(Vec::new());
                }
                continue;
            };
            let highest = block_in_place(|| self.round(settings, elapsed));
            if sent.elapsed().as_secs() >= settings.update_secs.into() {
                self.send(highest);
                (sent, hub_has_scores) = (Instant::now(), true);
            }
        }
    }

    /// Returns the fleet's highest scores.
    fn round(&self, settings: &fleet::Reputation, elapsed: Duration) -> Vec<(IpNet, f64)> {
        let mut totals = HashMap::<IpNet, f64>::new();
        for (client, score) in self
            .reports
            .others()
            .into_iter()
            .flat_map(|other| other.scores)
        {
            if let Ok(client) = client.parse() {
                *totals.entry(client).or_default() += f64::from(score);
            }
        }
        let mut state = self.state.lock();
        state
            .scores
            .age(elapsed.as_secs_f64() / f64::from(settings.half_life_secs));
        state
            .suspects
            .retain(|_, since| since.elapsed() < SUSPICION);
        let is_over = |client: &&IpNet| {
            let total = state.scores.of(client) + totals.get(client).unwrap_or(&0.0);
            settings.ban_above.is_some_and(|most| total > most.into())
        };
        let offenders = Vec::from_iter(state.suspects.keys().filter(is_over).copied());
        let mut own = state.scores.highest(SHARED);
        drop(state);

        self.ban(settings, offenders);
        // A ban settles the account, or the first block after it would bring the next.
        let banned = Vec::from_iter(own.extract_if(.., |(client, _)| self.is_banned(client)));
        let mut state = self.state.lock();
        for (client, _) in banned {
            state.scores.forget(&client);
            state.suspects.remove(&client);
        }
        drop(state);

        let rounded = |score: f64| (score * 100.0).round() as f32 / 100.0;
        let scores = own
            .iter()
            .map(|(client, score)| (client.to_string(), rounded(*score)));
        self.reports.post(Shared {
            scores: scores.collect(),
        });
        for (client, score) in own {
            *totals.entry(client).or_default() += score;
        }
        scores::highest(&totals, SENT)
    }

    fn is_banned(&self, client: &IpNet) -> bool {
        !self.bans.covering(*client).is_empty()
    }

    fn ban(&self, settings: &fleet::Reputation, mut clients: Vec<IpNet>) {
        clients.retain(|client| !self.is_banned(client));
        let (Some(first), Some(most)) = (clients.first(), settings.ban_above) else {
            return;
        };
        let reason = format!("score above {most}");
        let ban = Ban::starting_now(Some(settings.ban_secs), reason, Source::Reputation);
        match self.bans.add(&clients, &ban) {
            Ok(_) => {
                self.banned.fetch_add(clients.len() as u64, Relaxed);
                let (first, more) = (networks::shown(*first), clients.len() - 1);
                let more = if more > 0 {
                    format!(" and {more} more")
                } else {
                    String::new()
                };
                tracing::warn!(
                    "banned {first}{more} for {} s: {}",
                    settings.ban_secs,
                    ban.reason
                );
            }
            // The store reports its own failures.
            Err(error) if error.is::<Unavailable>() => {}
            Err(error) => tracing::error!("scores ban nobody: {error}"),
        }
    }

    fn send(&self, highest: Vec<(IpNet, f64)>) {
        let mut by_score = BTreeMap::<u32, Vec<IpNet>>::new();
        for (client, score) in highest {
            let score = score.min(MAX_SENT_SCORE).round() as u32;
            by_score.entry(score).or_default().push(client);
        }
        by_score.remove(&0);
        self.overlay
            .set([redan_translate::clients::scores(&by_score)]);
    }
}
