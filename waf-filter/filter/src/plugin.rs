//! One policy on one worker, and what a worker keeps from one policy to the next.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::time::Duration;

use redan_engine::plan::{Binding, Chosen};
use redan_engine::{Budget, Plan};
use redan_filter_api::{
    Attribute, Context, Family, Headers, Level, Metric, Plugin, Runtime, Stream, StreamId,
};

use crate::challenge::Challenger;
use crate::metrics::{self, POLICY_VERSION, REQUESTS};
use crate::policy::{self, Admission, Policy};
use crate::schedule::{Schedule, Ticket, Timer, Turn};
use crate::scoring::Scoring;
use crate::trial::Trial;

/// How long a route keeps its profile after it was taken off the list, in an Envoy whose routes
/// may have nothing to do with that list.
const DEPARTURE: Duration = Duration::from_secs(30);

/// Without `COMPILES`, it takes only bundles of its own build.
pub struct Waf<const COMPILES: bool = true> {
    pub(crate) policy: Arc<Policy>,
    pub(crate) trial: Option<Rc<Trial>>,
    /// By the enforced profile.
    pub(crate) profile_trials: BTreeMap<usize, (Binding, Rc<Trial>)>,
    pub(crate) challenger: Option<Challenger>,
    /// By profile.
    requests: Vec<Metric>,
    /// By profile. Empty unless one has a model.
    scorings: Vec<Option<Scoring>>,
    /// The plan before this one, if it has routes that this one lacks. Envoy gets a new policy
    /// before the new routes, so for a moment it still serves the routes that are going away.
    departing: Option<Arc<Plan>>,
    started_at: Duration,
    timer: Timer,
}

#[derive(Default)]
pub struct Worker {
    /// All policies on a worker share its memory.
    budget: Option<Budget>,
    /// By the plugin's name, since plugins with one module and one `vm_id` share a worker.
    latest: BTreeMap<Vec<u8>, Weak<Policy>>,
    pub(crate) schedule: Schedule,
}

/// Why a stream is woken.
pub enum Wake {
    /// Its parked body may be worked on.
    Turn(Turn),
    /// A body got its verdict in a callback for the other direction.
    Resume,
}

impl<const COMPILES: bool> Plugin for Waf<COMPILES> {
    type Config = Policy;
    type Worker = Worker;
    type Message = Wake;

    const METRICS: &[Family] = metrics::FAMILIES;

    fn configure(host: &impl Runtime, configuration: &[u8]) -> Option<Policy> {
        let refuse = |cause: &_| {
            host.log(
                Level::Error,
                &format!("redan-waf: configuration refused: {cause}"),
            );
        };
        Policy::load::<COMPILES>(host, configuration)
            .inspect_err(refuse)
            .ok()
    }

    fn start(host: &impl Runtime, policy: Arc<Policy>, worker: &mut Worker) -> Option<Self> {
        worker.latest.retain(|_, policy| policy.strong_count() > 0);
        let previous = (worker.latest).insert(host.plugin_name(), Arc::downgrade(&policy));
        let previous = previous.and_then(|previous| previous.upgrade());
        let plan = &policy.plan;
        let has_more_routes =
            |old: &Arc<Plan>| old.routes.keys().any(|r| !plan.routes.contains_key(r));
        POLICY_VERSION.series(&[]).set(host, policy.version);
        let plans = [Some(plan), policy.backstop.as_ref()].into_iter().flatten();
        let has_model = plans
            .flat_map(|own| &own.profiles)
            .any(|own| own.model.is_some());
        let scored = plan.profiles.iter().filter(|_| has_model);
        Some(Self {
            scorings: scored.map(Scoring::of).collect(),
            challenger: Challenger::of(host, &policy),
            trial: Trial::of(&policy).map(Rc::new),
            profile_trials: Trial::of_profiles(&policy),
            requests: Vec::from_iter(
                plan.profiles
                    .iter()
                    .map(|own| REQUESTS.series(&[&own.name])),
            ),
            departing: (previous.map(|old| Arc::clone(&old.plan))).filter(has_more_routes),
            started_at: host.now(),
            timer: Timer::default(),
            policy,
        })
    }

    fn on_timer(cx: &mut Context<'_, Self>, host: &impl Runtime) {
        for (stream, turn) in cx.worker.schedule.next_turns(host, &mut cx.plugin.timer) {
            cx.wake(stream, Wake::Turn(turn));
        }
    }
}

impl<const COMPILES: bool> Waf<COMPILES> {
    /// Chooses the request's profile, and counts the request.
    pub(crate) fn admit(&self, stream: &impl Stream, headers: &Headers) -> Admission {
        let (plan, backstop) = (&self.policy.plan, self.policy.backstop.as_ref());
        // Asking the host is not free.
        let has_others = self.departing.is_some() || backstop.is_some();
        let by_name = !plan.routes.is_empty() || has_others || plan.select.names_routes();
        let route = by_name.then(|| stream.attribute(Attribute::RouteName));
        let route = route.flatten().unwrap_or_default();
        let departed = || self.departed(stream, &route);
        let admission = policy::choose(stream, (plan, backstop), &route, headers, departed);
        if let Admission::Inspect(chosen) = &admission {
            let is_own = std::ptr::eq(chosen.plan(), &**plan);
            match (self.requests.get(chosen.binding().profile)).filter(|_| is_own) {
                Some(count) => count.increment(stream),
                None => REQUESTS.series(&[&chosen.profile().name]).increment(stream),
            }
        }
        admission
    }

    /// Whether upstreams may believe a score.
    pub(crate) fn has_model(&self) -> bool {
        !self.scorings.is_empty()
    }

    pub(crate) fn scoring(&self, chosen: &Chosen) -> Option<Scoring> {
        match std::ptr::eq(chosen.plan(), &*self.policy.plan) {
            true => self.scorings.get(chosen.binding().profile)?.clone(),
            false => Scoring::of(chosen.profile()),
        }
    }

    /// Gives a stream a place among those that wait for turns.
    pub(crate) fn enqueue(
        cx: &mut Context<'_, Self>,
        host: &impl Runtime,
        stream: StreamId,
        weight: Option<usize>,
    ) -> Ticket {
        (cx.worker.schedule).enqueue(host, &mut cx.plugin.timer, stream, weight)
    }

    fn departed(&self, host: &impl Runtime, route: &[u8]) -> Option<Chosen> {
        let chosen = policy::named(self.departing.as_ref()?, route)?;
        let is_recent = || host.now() < self.started_at + DEPARTURE;
        (self.policy.plan.host_buffer.is_none() || is_recent()).then_some(chosen)
    }
}

impl Worker {
    pub(crate) fn budget(&mut self, host: &impl Runtime) -> &Budget {
        (self.budget).get_or_insert_with(|| Budget::within(host.memory_allowance()))
    }
}
