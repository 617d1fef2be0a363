//! Bans, from the store and the block lists to the hub.

mod drops;
mod tiers;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use ipnet::IpNet;
use parking_lot::Mutex;
use redan_config::Config;
use redan_config::fleet::MAX_BANS;
use redan_config::networks::shown;
use redan_translate::Resource;
use redan_translate::bans::{self, FOREVER};
use redan_xds::{Hub, Topic};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::task::{block_in_place, spawn_blocking};
use tokio::time::{MissedTickBehavior, interval};

use crate::clock;
use crate::overlay::FilterOverlay;
use crate::store::{Follower, Record, Store, Write};
use drops::Drops;
use tiers::Tiers;

/// The filters that carry bans.
pub const TOPIC: Topic = Topic(&bans::FILTERS);

/// Scores must leave the operator room.
const MAX_AUTOMATIC: usize = MAX_BANS - 50_000;

/// Stored under its network.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ban {
    pub since: u64,
    pub until: Option<u64>,
    pub reason: String,
    pub source: Source,
}

/// Who made a ban.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Operator,
    Reputation,
}

impl Record for Ban {
    const KIND: &str = "bans";
    const VERSION: u32 = 1;
}

impl Ban {
    /// Its end is rounded up, so it lasts no less than was asked.
    pub fn starting_now(secs: Option<u32>, reason: String, source: Source) -> Self {
        Self {
            since: clock::now(),
            until: secs.map(|secs| clock::exact().ceil() as u64 + u64::from(secs)),
            reason,
            source,
        }
    }

    fn end(&self) -> u64 {
        self.until.unwrap_or(FOREVER)
    }
}

/// Keeps the nodes' ban filters in step with the store.
pub struct Bans {
    store: Arc<Store>,
    overlay: FilterOverlay,
    follower: Follower,
    configs: watch::Receiver<Arc<Config>>,
    state: Mutex<State>,
}

struct State {
    config: Arc<Config>,
    stored: BTreeMap<IpNet, Ban>,
    tiers: Tiers,
    drops: Option<Drops>,
}

impl Bans {
    /// The hub has the bans when this returns.
    pub fn new(store: Arc<Store>, hub: Arc<Hub>, configs: watch::Receiver<Arc<Config>>) -> Self {
        let (config, tiers) = (configs.borrow().clone(), Tiers::default());
        let overlay = FilterOverlay::new(hub, TOPIC);
        overlay.set([block_lists(&config)]);
        let stored = BTreeMap::new();
        let bans = Self {
            follower: store.follow::<Ban>(),
            store,
            overlay,
            configs,
            state: Mutex::new(State {
                config,
                stored,
                tiers,
                drops: None,
            }),
        };
        bans.publish();
        bans
    }

    /// From now on, `xdp_interface` counts. Blocks.
    pub fn drop_in_kernel(&self, has_envoy: bool) {
        self.state.lock().drops = Some(Drops::new(has_envoy));
        self.publish();
    }

    /// With `xdp_interface`: whether packets are being dropped, and how many have been.
    pub fn drops(&self) -> Option<(bool, u64)> {
        self.state.lock().drops.as_ref()?.state()
    }

    /// Never ends.
    pub async fn follow(self: Arc<Self>) -> anyhow::Result<()> {
        let mut configs = self.configs.clone();
        let [mut each_second, mut sweep] = [1, 10].map(|secs| interval(Duration::from_secs(secs)));
        for timer in [&mut each_second, &mut sweep] {
            timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
        }
        loop {
            tokio::select! {
                () = self.follower.changed() => {}
                changed = configs.changed() => changed?,
                _ = each_second.tick() => {}
                _ = sweep.tick() => {
                    let bans = self.clone();
                    // The store reports its own failures.
                    spawn_blocking(move || bans.remove_ended());
                }
            }
            block_in_place(|| self.publish());
        }
    }

    /// Blocks. A network's earlier ban is replaced. Returns the serial from which nodes have them.
    pub fn add(&self, networks: &[IpNet], ban: &Ban) -> anyhow::Result<u64> {
        let state = self.state.lock();
        for &network in networks {
            let shown = shown(network);
            ensure!(
                network.prefix_len() > 0,
                "{shown} is everyone; use `allow` in [server]"
            );
            ensure!(
                !state.config.fleet.bans.exempt.covers(network),
                "{shown} is a trusted proxy or in `allow` of [bans], so it is never banned"
            );
        }
        let new = networks
            .iter()
            .filter(|network| !state.stored.contains_key(network));
        let most = match ban.source {
            Source::Operator => MAX_BANS,
            Source::Reputation => MAX_AUTOMATIC,
        };
        ensure!(
            state.stored.len() + new.count() <= most,
            "there may be {most} bans"
        );
        drop(state);
        let writes = networks
            .iter()
            .map(|network| Write::put(&network.to_string(), ban));
        self.store.write(writes.collect())?;
        Ok(self.publish())
    }

    /// Blocks. Returns those that had a ban of their own, and the serial from which nodes lack it.
    pub fn remove(&self, networks: &[IpNet]) -> anyhow::Result<(Vec<IpNet>, u64)> {
        let mut removed = Vec::new();
        self.store.update(|| {
            let is_stored = |n: &IpNet| !matches!(self.store.get::<Ban>(&n.to_string()), Ok(None));
            removed = networks.iter().copied().filter(is_stored).collect();
            Ok(removed
                .iter()
                .map(|n| Write::remove::<Ban>(&n.to_string()))
                .collect())
        })?;
        Ok((removed, self.publish()))
    }

    /// The stored bans that have not ended.
    pub fn all(&self) -> Vec<(IpNet, Ban)> {
        let (state, now) = (self.state.lock(), clock::now());
        let running = state.stored.iter().filter(|(_, ban)| ban.end() > now);
        running
            .map(|(network, ban)| (*network, ban.clone()))
            .collect()
    }

    /// How many are by the operator, by reputation, and in block lists.
    pub fn counts(&self) -> [usize; 3] {
        let (state, now) = (self.state.lock(), clock::now());
        let by = |source| {
            let all = state.stored.values();
            all.filter(|ban| ban.source == source && ban.end() > now)
                .count()
        };
        [
            by(Source::Operator),
            by(Source::Reputation),
            state.config.fleet.bans.listed.len(),
        ]
    }

    /// How many entries the block lists have.
    pub fn listed(&self) -> usize {
        self.state.lock().config.fleet.bans.listed.len()
    }

    /// The entries that keep all of a network out: each with its ban, or none if it is a block list's.
    pub fn covering(&self, network: IpNet) -> Vec<(IpNet, Option<Ban>)> {
        let (state, now, mut found) = (self.state.lock(), clock::now(), Vec::new());
        let own = &state.config.fleet.bans;
        for wider in own.could_cover(network) {
            let ban = state.stored.get(&wider).filter(|ban| ban.end() > now);
            found.extend(ban.map(|ban| (wider, Some(ban.clone()))));
            found.extend(own.listed.contains(&wider).then_some((wider, None)));
        }
        found
    }

    /// Brings the hub up to date, and returns its serial.
    fn publish(&self) -> u64 {
        let (state, now) = (&mut *self.state.lock(), clock::now());
        let mut changed = Vec::new();
        for name in self.follower.take() {
            match (name.parse(), self.store.get::<Ban>(&name)) {
                (Ok(network), Ok(ban)) => {
                    state.stored.remove(&network);
                    state.stored.extend(ban.map(|ban| (network, ban)));
                    changed.push(network);
                }
                (_, Err(cause)) => tracing::error!("a ban is not enforced: {cause}"),
                (Err(_), _) => {
                    tracing::error!("the store has a ban for {name:?}, which is no network")
                }
            }
        }
        let before = std::mem::replace(&mut state.config, self.configs.borrow().clone());
        let (old, new) = (&before.fleet.bans, &state.config.fleet.bans);
        let is_exempt_new = !std::ptr::eq(old, new) && old.exempt != new.exempt;
        if is_exempt_new {
            state.tiers.start_over();
        }
        if let Some(drops) = &mut state.drops {
            drops.follow(&state.config, &state.stored, &changed);
        }
        for network in changed {
            state
                .tiers
                .set(network, state.stored.get(&network).map(Ban::end), now);
        }
        let changes = state.tiers.take_changes(&new.exempt, now);
        let changes = [bans::SETTLED, bans::RECENT].into_iter().zip(changes);
        let filters =
            changes.filter_map(|(name, rules)| Some(bans::resource(&state.config, name, &rules?)));
        let has_new_lists = is_exempt_new || (!std::ptr::eq(old, new) && old.listed != new.listed);
        let lists = has_new_lists.then(|| block_lists(&state.config));
        self.overlay.set(filters.chain(lists))
    }

    fn remove_ended(&self) -> anyhow::Result<()> {
        let has_ended = |ban: &Ban| ban.end() <= clock::now();
        let state = self.state.lock();
        let ended = state.stored.iter().filter(|(_, ban)| has_ended(ban));
        let names = Vec::from_iter(ended.map(|(network, _)| network.to_string()));
        drop(state);
        if names.is_empty() {
            return Ok(());
        }
        self.store.update(|| {
            // Another replica may have renewed one.
            let is_due =
                |name: &&String| matches!(self.store.get(name), Ok(Some(ban)) if has_ended(&ban));
            Ok(names
                .iter()
                .filter(is_due)
                .map(|name| Write::remove::<Ban>(name))
                .collect())
        })
    }
}

fn block_lists(config: &Config) -> Resource {
    let own = &config.fleet.bans;
    let ends = own
        .listed
        .iter()
        .map(|network| (*network, FOREVER))
        .collect();
    bans::resource(config, bans::LISTS, &tiers::rules(&ends, &own.exempt, 0))
}
