//! The state that changes while the file stays as it is, and the tasks that keep it: bans, purges,
//! global limits, reputation, roll-outs, ACME and OpenID discovery.
//!
//! What must outlast a restart is in the [`store`], which replicas share. What nodes must get goes
//! out as an overlay on the xDS hub, or through [`Gateways`]. The crate depends on `redan-xds` and
//! the crates below it, and knows neither the command line nor the admin port.

pub mod acme;
pub mod authority;
pub mod bans;
pub mod challenge;
pub mod clock;
pub mod events;
pub mod limits;
mod oidc;
mod overlay;
mod publishing;
pub mod purges;
pub mod reputation;
pub mod rollout;
pub mod stats;
pub mod store;
pub mod tickets;

use std::sync::Arc;

use redan_xds::transport::Primary;
use tokio::task::JoinSet;

use acme::Certificates;
use bans::Bans;
use events::RecentEvents;
use limits::Limits;
pub use publishing::{Gateways, PublishRequest};
use purges::PurgeService;
use reputation::Reputation;
use rollout::Rollouts;
use store::Store;

/// The parts of a running process that act for the whole fleet.
pub struct Fleet {
    pub store: Arc<Store>,
    pub certificates: Arc<Certificates>,
    pub purges: Arc<PurgeService>,
    pub bans: Arc<Bans>,
    pub reputation: Arc<Reputation>,
    pub limits: Arc<Limits>,
    pub rollouts: Arc<Rollouts>,
    pub stats: Arc<stats::Sink>,
    pub events: Arc<RecentEvents>,
}

impl Fleet {
    /// On return the hub has what the store holds, so no node that connects loses a ban. The first
    /// snapshots needed `certificates` and `rollouts`, so those exist already.
    pub fn start(
        (store, certificates, rollouts): (Arc<Store>, Arc<Certificates>, Arc<Rollouts>),
        gateways: Gateways,
        primary: &Primary,
        tasks: &mut JoinSet<anyhow::Result<()>>,
    ) -> anyhow::Result<Self> {
        let Gateways {
            hub,
            config,
            runtime,
            ..
        } = &gateways;
        // The costliest overlay goes first, so that a ban does not repeat it.
        let purges = Arc::new(PurgeService::new(store.clone(), hub.clone())?);
        let bans = Arc::new(Bans::new(store.clone(), hub.clone(), config.clone()));
        let reputation = Arc::new(Reputation::new(
            store.clone(),
            hub.clone(),
            bans.clone(),
            config.clone(),
        ));
        let stats = Arc::new(stats::Sink::new(hub.clone()));
        tasks.spawn(store.clone().follow_backend());
        let events = Arc::new(RecentEvents::default());
        events.set_limits(config.borrow().fleet.events);
        tasks.spawn(events::follow(events.clone(), config.clone()));
        tasks.spawn(purges.clone().follow());
        tasks.spawn(bans.clone().follow());
        tasks.spawn(reputation.clone().follow());
        tasks.spawn(tickets::rotate(runtime.clone()));
        tasks.spawn(oidc::follow(config.clone(), runtime.clone()));
        tasks.spawn(acme::relay(certificates.clone(), gateways.clone()));
        tasks.spawn(
            primary
                .clone()
                .during(acme::follow(certificates.clone(), gateways.clone())),
        );
        tasks.spawn(primary.clone().during(rollouts.clone().follow(gateways)));
        Ok(Self {
            limits: Arc::new(Limits::new(&store.location)),
            stats,
            events,
            store,
            certificates,
            purges,
            bans,
            reputation,
            rollouts,
        })
    }
}
