//! The parts of a running process that act for the whole fleet.

use std::sync::Arc;

use tokio::task::JoinSet;

use crate::bans::Bans;
use crate::duty::Duty;
use crate::limits::Limits;
use crate::purging::Purging;
use crate::reload::Publisher;
use crate::reputation::Reputation;
use crate::rollout::Rollouts;
use crate::store::Store;

pub struct Fleet {
    pub store: Arc<Store>,
    pub purging: Arc<Purging>,
    pub bans: Arc<Bans>,
    pub reputation: Arc<Reputation>,
    pub limits: Arc<Limits>,
    pub rollouts: Arc<Rollouts>,
}

impl Fleet {
    /// On return the hub has what the store holds, so no node that connects loses a ban.
    pub fn start(
        publisher: &Arc<Publisher>,
        duty: &Duty,
        tasks: &mut JoinSet<anyhow::Result<()>>,
    ) -> anyhow::Result<Self> {
        let (store, hub) = (&publisher.store, &publisher.hub);
        let bans = Arc::new(Bans::new(store.clone(), hub.clone(), publisher.config()));
        let reputation =
            Reputation::new(store.clone(), hub.clone(), bans.clone(), publisher.config());
        let fleet = Self {
            store: store.clone(),
            purging: Arc::new(Purging::new(store.clone(), hub.clone())?),
            bans,
            reputation: Arc::new(reputation),
            limits: Arc::new(Limits::new(&store.location)),
            rollouts: publisher.rollouts.clone(),
        };
        tasks.spawn(store.clone().follow_backend());
        tasks.spawn(fleet.purging.clone().follow());
        tasks.spawn(fleet.bans.clone().follow());
        tasks.spawn(fleet.reputation.clone().follow());
        let steering = fleet.rollouts.clone().follow(publisher.clone());
        tasks.spawn(duty.clone().during(steering));
        Ok(fleet)
    }
}
