//! Joins the file with what has been learned, and publishes whenever either changes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::watch;
use tokio::task::block_in_place;

use crate::acme;
use crate::config::Config;
use crate::rollout::{self, Rollouts};
use crate::state::{Learned, tickets};
use crate::store::Store;
use crate::translate::{self, SiteFilter};
use crate::xds::{Feed, Hub, Offer, Revised};

pub struct Publisher {
    pub hub: Arc<Hub>,
    pub learned: watch::Sender<Learned>,
    pub store: Arc<Store>,
    pub rollouts: Arc<Rollouts>,
    in_force: watch::Sender<Arc<Config>>,
    editions: Mutex<Editions>,
}

/// One valid version of the file.
#[derive(Clone)]
struct Edition {
    config: Arc<Config>,
    sites: SiteFilter,
    rollout: Option<Arc<rollout::Edition>>,
}

/// An Envoy can reject the newest, and a renewed certificate must then go out with an older one.
struct Editions {
    /// By the generation from which each was published.
    published: BTreeMap<u64, Edition>,
    newest: Edition,
}

impl Publisher {
    pub fn new(config: Config, sites: SiteFilter, store: Arc<Store>) -> anyhow::Result<Self> {
        let learned = watch::Sender::new(Learned {
            ticket_keys: vec![tickets::new_key()?],
            ..Learned::default()
        });
        let newest = Edition::new(Arc::new(config), sites)?;
        let rollouts = Arc::new(Rollouts::new(store.clone()));
        rollouts.take_file(newest.rollout.clone(), None)?;
        Ok(Self {
            hub: Arc::new(Hub::new(newest.offer(&learned, &store, &rollouts)?)),
            learned,
            store,
            rollouts,
            in_force: watch::Sender::new(newest.config.clone()),
            editions: Mutex::new(Editions {
                published: BTreeMap::from([(1, newest.clone())]),
                newest,
            }),
        })
    }

    /// The configuration that gateways are being served.
    pub fn config(&self) -> watch::Receiver<Arc<Config>> {
        self.in_force.subscribe()
    }

    fn editions(&self) -> MutexGuard<'_, Editions> {
        crate::locked(&self.editions)
    }

    /// Returns the new generation, or nothing if nothing changes for Envoy.
    pub fn publish(&self, config: Arc<Config>, sites: SiteFilter) -> anyhow::Result<Option<u64>> {
        let mut editions = self.editions();
        let edition = Edition::new(config, sites)?;
        (self.rollouts).take_file(edition.rollout.clone(), Some(&editions.newest.config))?;
        let generation = self.hub.publish(self.offer(&edition)?)?;
        let since = generation.unwrap_or_else(|| self.generation());
        editions.newest = edition.clone();
        editions.add(since, edition, self.hub.proven_gateway());
        self.share(editions.at(self.generation()));
        Ok(generation)
    }

    /// Publishes what has been learned so far, and returns a generation that has it.
    pub fn revise(&self) -> anyhow::Result<u64> {
        let mut editions = self.editions();
        let edition = editions.at(self.generation()).clone();
        let of = match Arc::ptr_eq(&edition.config, &editions.newest.config) {
            true => Revised::NewestFile,
            false => Revised::EarlierFile,
        };
        self.share(&edition);
        let mut snapshots = self.offer(&edition)?.feeds;
        if of == Revised::EarlierFile {
            // Only the gateways have gone back.
            let newest = self.offer(&editions.newest)?.feeds.into_iter();
            snapshots.extend(newest.filter(|(feed, _)| *feed != Feed::Gateway));
        }
        if let Some(generation) = self.hub.revise(snapshots, of) {
            editions.add(generation, edition, self.hub.proven_gateway());
        }
        Ok(self.generation())
    }

    /// Never ends.
    pub async fn follow(self: Arc<Self>) -> anyhow::Result<()> {
        let (mut learned, mut served) = (self.learned.subscribe(), self.hub.subscribe());
        // Another task may have learned something before this one began.
        learned.mark_changed();
        loop {
            let is_due = tokio::select! {
                changed = learned.changed() => changed.is_ok(),
                _ = served.changed() => block_in_place(|| self.went_back()),
            };
            if is_due && let Err(error) = block_in_place(|| self.revise()) {
                tracing::error!("cannot update the gateways: {error:#}");
            }
        }
    }

    /// What the hub goes back to after a rejection may lack something that was learned since.
    fn went_back(&self) -> bool {
        let editions = self.editions();
        let served = &editions.at(self.generation()).config;
        !Arc::ptr_eq(served, &self.in_force.borrow())
    }

    /// The gateways' generation. Without a gateway, the newest file is always in force.
    fn generation(&self) -> u64 {
        let served = self.hub.served();
        let newest = served.feeds.values().map(|feed| feed.generation).max();
        let gateway = served.feeds.get(&Feed::Gateway).map(|feed| feed.generation);
        gateway.or(newest).unwrap_or_default()
    }

    fn offer(&self, edition: &Edition) -> anyhow::Result<Offer> {
        edition.offer(&self.learned, &self.store, &self.rollouts)
    }

    fn share(&self, edition: &Edition) {
        self.in_force.send_if_modified(|shared| {
            !Arc::ptr_eq(&std::mem::replace(shared, edition.config.clone()), shared)
        });
    }
}

impl Edition {
    fn new(config: Arc<Config>, sites: SiteFilter) -> anyhow::Result<Self> {
        let rollout = rollout::Edition::of(&config)?;
        Ok(Self {
            config,
            sites,
            rollout,
        })
    }

    fn offer(
        &self,
        learned: &watch::Sender<Learned>,
        store: &Arc<Store>,
        rollouts: &Rollouts,
    ) -> anyhow::Result<Offer> {
        acme::stock(&self.config, store, learned)?;
        let staging = self.rollout.as_ref().map(|file| rollouts.staging(file));
        let (learned, staging) = (learned.borrow().clone(), staging.transpose()?);
        translate::offer(
            &self.config,
            self.sites.clone(),
            &learned,
            &staging.unwrap_or_default(),
        )
    }
}

impl Editions {
    fn at(&self, generation: u64) -> &Edition {
        let found = self.published.range(..=generation).next_back();
        found.map_or(&self.newest, |(_, edition)| edition)
    }

    /// Keeps the one that a node has accepted, and the last two, of which it may accept either.
    fn add(&mut self, since: u64, edition: Edition, proven: Option<u64>) {
        let published = &mut self.published;
        published.split_off(&since);
        let before = published.last_key_value();
        if before.is_none_or(|(_, before)| !Arc::ptr_eq(&before.config, &edition.config)) {
            published.insert(since, edition);
        }
        let proven = proven.and_then(|proven| published.range(..=proven).next_back());
        let kept = proven.into_iter().chain(published.iter().rev().take(2));
        let kept: Vec<u64> = kept.map(|(since, _)| *since).collect();
        published.retain(|since, _| kept.contains(since));
    }
}
