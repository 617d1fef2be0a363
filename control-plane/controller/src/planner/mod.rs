//! Turns the cluster's policies into what each Gateway or workload enforces, and publishes that.
//!
//! A pass takes up new versions (`admission`), moves roll-outs on (`rollout`), and composes each
//! ancestor's filters (`waf`, `cache`). All that it has worked out before is remembered, so a pass
//! after one edit compiles that edit alone.

mod admission;
mod budget;
mod cache;
mod challenge;
mod checks;
mod compilers;
mod history;
mod members;
mod plan;
mod rollout;
mod served;
mod sources;
mod waf;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use redan_config::Membership;
use redan_resources::Kind;
use redan_translate::export::managed::Installation;
use redan_translate::{CACHE, Feed, Offer, WAF};
use redan_xds::Hub;
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::cluster::{Api, Cluster, Key};
use crate::targets::{Layout, Located, Targets, identity};
use admission::Admission;
use checks::Checks;
use history::Histories;
use members::Members;
use plan::Notes;
pub use plan::{Group, Outcome, Plan};
pub use rollout::Reports;
pub use served::Progress;

/// How often a pass runs while something depends on the time.
const TICK: Duration = Duration::from_millis(500);

/// What the planner's thread needs from outside.
pub struct Context {
    pub api: Api,
    pub hub: Arc<Hub>,
    pub reports: Arc<Reports>,
    pub installation: Installation,
    pub envoy_gateway_namespace: String,
    pub unwire_after: Duration,
    pub challenge_seed: challenge::Seed,
}

struct Planner {
    context: Context,
    histories: Histories,
    checks: Checks,
    admission: Admission,
    groups: BTreeMap<Key, GroupState>,
}

/// The proxies of one ancestor.
struct GroupState {
    located: Located,
    /// Since when they have had no policy, or no workload.
    idle_since: Option<Instant>,
    waf: waf::Composer,
    cache: cache::Composer,
}

/// Blocks its thread for good. The first plan has every policy in it.
pub fn run(
    context: Context,
    mut mirror: watch::Receiver<Cluster>,
    plans: &watch::Sender<Option<Arc<Plan>>>,
) -> anyhow::Result<()> {
    let mut planner = Planner {
        checks: Checks::new(redan_config::rule_sets::installed()?),
        admission: Admission::new(context.api.clone()),
        histories: Histories::default(),
        groups: BTreeMap::new(),
        context,
    };
    loop {
        let cluster = mirror.borrow_and_update().clone();
        let periods = challenge::current_periods();
        let (plan, has_timers) = planner.pass(&cluster)?;
        let has_backlog = plan.outcomes.values().any(|outcome| outcome.is_queued);
        plans.send_replace(Some(Arc::new(plan)));
        let is_news = |now: &Cluster| {
            !(Arc::ptr_eq(&now.policies, &cluster.policies)
                && Arc::ptr_eq(&now.gateways, &cluster.gateways)
                && Arc::ptr_eq(&now.listener_sets, &cluster.listener_sets)
                && Arc::ptr_eq(&now.routes, &cluster.routes)
                && Arc::ptr_eq(&now.workloads, &cluster.workloads)
                && Arc::ptr_eq(&now.made, &cluster.made))
        };
        let due = Instant::now() + TICK;
        let is_due = || {
            has_backlog
                || has_timers && Instant::now() >= due
                || challenge::current_periods() != periods
        };
        while !is_due() && !is_news(&mirror.borrow()) {
            if !planner.checks.compilers.tidy_up() {
                let change = async { tokio::time::timeout(TICK, mirror.changed()).await };
                Handle::current().block_on(change).unwrap_or(Ok(()))?;
            }
        }
    }
}

impl Planner {
    /// Also tells whether another pass is due, even if the cluster stays as it is.
    fn pass(&mut self, cluster: &Cluster) -> anyhow::Result<(Plan, bool)> {
        let mut targets = Targets::find(cluster, &self.context.envoy_gateway_namespace);
        self.histories.follow(cluster);
        (self.admission).take_up(cluster, &targets, &mut self.histories, &mut self.checks);
        let is_live =
            |key: &Key| (self.histories.0.get(key)).is_some_and(|own| own.record.live.is_some());
        // An invalid CachePolicy may have been meant to keep something private.
        targets.select_routes(cluster, |key| key.kind() == Kind::Cache || is_live(key));
        let has_trials = self.roll_out(&targets);
        let mut notes = Notes::new();
        let is_lingering = self.compose(&mut targets, &mut notes);
        self.checks
            .forget_unused(|ancestor| self.groups.contains_key(ancestor));
        self.publish()?;

        let group = |(key, state): (&Key, &GroupState)| {
            let group = Group {
                located: state.located.clone(),
                served: [state.waf.served.clone(), state.cache.served.clone()],
                waf: state.waf.bundle.clone(),
                cache: state.cache.settings.clone(),
                cache_version: state.cache.feed.policies.cache,
                profiles: state.waf.policy.clone(),
            };
            (key.clone(), group)
        };
        let unlocated = (targets.ancestors.iter())
            .filter_map(|(key, ancestor)| Some((key.clone(), ancestor.proxies.clone().err()?)));
        let plan = Plan {
            groups: self.groups.iter().map(group).collect(),
            unlocated: unlocated.collect(),
            outcomes: self.histories.outcomes(targets.places, notes),
        };
        Ok((
            plan,
            has_trials || is_lingering || self.admission.has_failed_reads(),
        ))
    }

    /// Returns whether a roll-out is under way.
    fn roll_out(&mut self, targets: &Targets) -> bool {
        let (nodes, observed) = (self.context.hub.nodes(), self.context.reports.take());
        let mut has_trials = false;
        for (key, history) in self
            .histories
            .0
            .iter_mut()
            .filter(|(_, own)| own.record.trial.is_some())
        {
            let audiences = targets.attachments(key).filter_map(|(ancestor, _)| {
                Some((identity(ancestor), &*self.groups.get(ancestor)?.waf.served))
            });
            rollout::step(key, history, &audiences.collect(), (&nodes, &observed));
            has_trials = true;
        }
        has_trials
    }

    /// Returns whether some proxies wait to be unwired.
    fn compose(&mut self, targets: &mut Targets, notes: &mut Notes) -> bool {
        let installation = &self.context.installation;
        for (key, ancestor) in &targets.ancestors {
            if let Ok(located) = &ancestor.proxies {
                let group = self
                    .groups
                    .entry(key.clone())
                    .or_insert_with(|| GroupState {
                        located: located.clone(),
                        idle_since: None,
                        waf: waf::Composer::new(installation),
                        cache: cache::Composer::new(installation),
                    });
                (group.located, group.idle_since) = (located.clone(), None);
            }
        }
        let (mut faults, mut is_lingering) = (Vec::new(), false);
        let nothing = Layout::default();
        self.groups.retain(|key, group| {
            let ancestor = targets.ancestors.get(key);
            if ancestor.is_none_or(|ancestor| ancestor.proxies.is_err()) {
                is_lingering = true;
                if group.idle_since.get_or_insert_with(Instant::now).elapsed()
                    >= self.context.unwire_after
                {
                    return false;
                }
            }
            // A Deployment that is being replaced leaves its pods with their rules.
            if ancestor.is_none_or(|ancestor| ancestor.proxies.is_ok()) {
                for kind in Kind::ALL {
                    let layout = ancestor.map_or(&nothing, |ancestor| ancestor.layout(kind));
                    let budget = self.admission.budget(key, kind);
                    let mut members =
                        Members::new(key, layout, (&self.histories, budget), &mut self.checks);
                    match kind {
                        Kind::Waf => group.waf.compose(
                            installation,
                            &mut members,
                            &self.context.challenge_seed,
                        ),
                        Kind::Cache => group.cache.compose(
                            installation,
                            &mut members,
                            !group.waf.keys.is_empty(),
                        ),
                    }
                    for (policy, own) in members.notes {
                        notes.entry(policy).or_default().extend(own);
                    }
                    faults.extend(
                        members
                            .faults
                            .into_iter()
                            .map(|(policy, fault)| (policy, key.clone(), fault)),
                    );
                }
            }
            true
        });
        for (policy, ancestor, fault) in faults {
            targets.note(&policy, ancestor, Some(fault));
        }
        is_lingering
    }

    fn publish(&self) -> anyhow::Result<()> {
        let names = self.groups.keys().map(|key| (identity(key), identity(key)));
        let mut offer = Offer {
            membership: Membership::exactly(names).map_err(anyhow::Error::msg)?,
            ..Offer::default()
        };
        for (key, group) in &self.groups {
            for (name, feed) in [(WAF, &group.waf.feed), (CACHE, &group.cache.feed)] {
                offer
                    .feeds
                    .insert(Feed::Filter(Some(identity(key)), name), feed.clone());
            }
        }
        // A group keeps what it has if it is offered what it has rejected, and its status says so.
        _ = self.context.hub.publish(offer);
        Ok(())
    }
}
