//! Builds the snapshots from the configuration and the runtime state, whenever either changes.

use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;
use redan_config::Config;
use redan_fleet::acme::Certificates;
use redan_fleet::challenge::ChallengeKeys;
use redan_fleet::rollout::Rollouts;
use redan_fleet::store::Store;
use redan_fleet::{Fleet, Gateways, PublishRequest, tickets};
use redan_translate::{Feed, Offer, Revision, RuntimeState, filter_feeds};
use redan_xds::Hub;
use redan_xds::transport::Primary;
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinSet, block_in_place};

pub struct Publisher {
    hub: Arc<Hub>,
    /// The lock keeps an older offer from overtaking a newer one.
    builder: Mutex<Builder>,
    in_force: watch::Sender<Arc<Config>>,
}

struct Builder {
    runtime: watch::Receiver<RuntimeState>,
    certificates: Arc<Certificates>,
    challenge_keys: Arc<ChallengeKeys>,
    rollouts: Arc<Rollouts>,
}

impl Publisher {
    /// Publishes the first revision, and starts the tasks that change the runtime state.
    pub fn start(
        first: Revision,
        store: Arc<Store>,
        primary: &Primary,
        tasks: &mut JoinSet<anyhow::Result<()>>,
    ) -> anyhow::Result<(Arc<Self>, Gateways, Fleet)> {
        let runtime = watch::Sender::new(RuntimeState {
            ticket_keys: vec![tickets::new_key()?],
            ..RuntimeState::default()
        });
        let certificates = Arc::new(Certificates::new(store.clone(), runtime.clone()));
        let rollouts = Arc::new(Rollouts::new(store.clone()));
        rollouts.take_file(&first.config, None)?;
        let challenge_keys = Arc::new(ChallengeKeys::new(store.clone(), runtime.clone()));
        let builder = Builder {
            challenge_keys: challenge_keys.clone(),
            runtime: runtime.subscribe(),
            certificates: certificates.clone(),
            rollouts: rollouts.clone(),
        };
        let (in_force, config) = watch::channel(first.config.clone());
        let hub = Arc::new(Hub::new(builder.offer(&Arc::new(first))?));
        let publisher = Arc::new(Self {
            hub: hub.clone(),
            builder: Mutex::new(builder),
            in_force,
        });
        tasks.spawn(challenge_keys.follow());
        let (requests, requested) = mpsc::channel(1);
        tasks.spawn(publisher.clone().follow(runtime.subscribe(), requested));
        let gateways = Gateways {
            hub,
            config,
            runtime,
            requests,
        };
        let fleet = Fleet::start(
            (store, certificates, rollouts),
            gateways.clone(),
            primary,
            tasks,
        )?;
        Ok((publisher, gateways, fleet))
    }

    /// Returns the new generation, or nothing if nothing changes for Envoy. Blocks.
    pub fn publish(&self, revision: Revision) -> anyhow::Result<Option<u64>> {
        let builder = self.builder.lock();
        let [_, before] = self.revisions()?;
        (builder.rollouts).take_file(&revision.config, Some(&before.config))?;
        let generation = self.hub.publish(builder.offer(&Arc::new(revision))?)?;
        self.announce(&self.revisions()?[0]);
        Ok(generation)
    }

    /// Never ends.
    async fn follow(
        self: Arc<Self>,
        mut runtime: watch::Receiver<RuntimeState>,
        mut requests: mpsc::Receiver<PublishRequest>,
    ) -> anyhow::Result<()> {
        let mut served = self.hub.subscribe();
        loop {
            let request = tokio::select! {
                Some(request) = requests.recv() => Some(request),
                Ok(()) = runtime.changed() => None,
                _ = served.changed() => match block_in_place(|| self.has_gone_back()) {
                    true => None,
                    false => continue,
                },
            };
            runtime.mark_unchanged();
            match (block_in_place(|| self.republish()), request) {
                (outcome, Some(request)) => drop(request.send(outcome)),
                (Err(error), None) => tracing::error!("cannot update the gateways: {error:#}"),
                (Ok(_), None) => {}
            }
        }
    }

    /// Publishes the runtime state, and returns a generation that has it. If gateways have rejected
    /// the newest file, a renewed certificate must reach them with an earlier one.
    fn republish(&self) -> anyhow::Result<u64> {
        let builder = self.builder.lock();
        let [in_force, newest] = self.revisions()?;
        self.announce(&in_force);
        let mut offer = builder.offer(&in_force)?;
        if !Arc::ptr_eq(&in_force, &newest) {
            let staging = builder.rollouts.staging(&newest.config)?;
            let runtime = builder.runtime.borrow().clone();
            offer
                .feeds
                .extend(filter_feeds(&newest.config, &runtime, &staging)?);
        }
        self.hub.update(offer);
        let feeds = &self.hub.served().feeds;
        let latest = feeds.values().max_by_key(|feed| feed.generation);
        Ok((feeds.get(&Feed::Gateway).or(latest)).map_or(0, |feed| feed.generation))
    }

    /// What the hub goes back to after a rejection may lack a later change of the runtime state.
    fn has_gone_back(&self) -> bool {
        let _no_publish_meanwhile = self.builder.lock();
        (self.revisions())
            .is_ok_and(|[served, _]| !Arc::ptr_eq(&served.config, &self.in_force.borrow()))
    }

    fn revisions(&self) -> anyhow::Result<[Arc<Revision>; 2]> {
        self.hub.revisions().context("nothing is published")
    }

    fn announce(&self, revision: &Revision) {
        self.in_force.send_if_modified(|shared| {
            !Arc::ptr_eq(&std::mem::replace(shared, revision.config.clone()), shared)
        });
    }
}

impl Builder {
    fn offer(&self, revision: &Arc<Revision>) -> anyhow::Result<Offer> {
        self.certificates.provide_for(&revision.config)?;
        let staging = self.rollouts.staging(&revision.config)?;
        (self.challenge_keys).provide(revision.config.has_challenge || staging.has_challenge);
        let runtime = self.runtime.borrow().clone();
        redan_translate::offer(revision, &runtime, &staging)
    }
}
