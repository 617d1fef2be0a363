//! A loaded policy, and the choice of a profile for a request.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use redan_compiler::Problem;
use redan_compiler::staged::Staged;
use redan_engine::plan::{Chosen, Selection};
use redan_engine::{Budget, Plan};
use redan_filter_support::{
    Headers, Level, Metric, Property, log, memory_allowance, now, route_metadata,
};
use redan_routing::Facts;

use crate::trial::Trial;

thread_local! {
    /// Shared by the configurations in a VM, since they share its memory.
    pub static BUDGET: Budget = Budget::within(memory_allowance());
    /// By the plugin's name, since plugins with one module and one `vm_id` share a VM.
    static LATEST: RefCell<BTreeMap<Vec<u8>, Weak<Policy>>> = RefCell::default();
}

/// How long a route keeps its profile after it was taken off the list, in an Envoy whose routes
/// may have nothing to do with that list.
const DEPARTURE: Duration = Duration::from_secs(30);

pub struct Policy {
    plan: Arc<Plan>,
    pub version: u64,
    /// By profile.
    requests: Vec<Metric>,
    /// The plan before this one, if it has routes that this one lacks. Envoy gets a new policy
    /// before the new routes, so for a moment it still serves the routes that are going away.
    departing: Option<Arc<Plan>>,
    loaded_at: Duration,
    /// During a roll-out, for the routes whose profile is newer than `plan`.
    backstop: Option<Arc<Plan>>,
    pub trial: Option<Rc<Trial>>,
}

pub enum Admission {
    Inspect(Chosen),
    Off,
    /// The profile depends on how a server reads the host or the path.
    Ambiguous,
}

impl Policy {
    pub fn load(configuration: &[u8]) -> Result<Rc<Self>, Problem> {
        let staged = Staged::decode(configuration)?;
        let loaded = redan_compiler::load(staged.enforced)?;
        let backstop = staged.backstop.map(redan_compiler::load).transpose()?;
        let backstop = backstop.map(|loaded| Arc::new(loaded.plan));
        let trial = staged
            .trial
            .map(|trial| Trial::load(&trial, backstop.clone()))
            .transpose()?;
        for warning in &loaded.warnings {
            log(Level::Warn, format!("redan-waf: {warning}"));
        }
        let plan = Arc::new(loaded.plan);
        let plugin = Property::new("plugin_name").get().unwrap_or_default();
        let previous = LATEST.with_borrow(|latest| latest.get(&plugin)?.upgrade());
        let previous = previous.map(|policy| Arc::clone(&policy.plan));
        let policy = Rc::new(Self {
            version: loaded.version,
            requests: plan
                .profiles
                .iter()
                .map(|profile| requests_metric(&profile.name))
                .collect(),
            departing: previous
                .filter(|old| old.routes.keys().any(|r| !plan.routes.contains_key(r))),
            loaded_at: now().unwrap_or_default(),
            plan,
            backstop,
            trial: trial.map(Rc::new),
        });
        LATEST.with_borrow_mut(|latest| {
            latest.retain(|_, policy| policy.strong_count() > 0);
            latest.insert(plugin, Rc::downgrade(&policy));
        });
        Metric::new("redan_waf_policy_version", &[]).set(policy.version);
        Ok(policy)
    }

    /// Chooses the request's profile, and counts the request.
    pub fn admit(&self, headers: &Headers) -> Admission {
        let plan = &self.plan;
        // Asking the host is not free.
        let has_others = self.departing.is_some() || self.backstop.is_some();
        let by_name = !plan.routes.is_empty() || has_others || plan.select.names_routes();
        let route = by_name.then(|| Property::ROUTE_NAME.get()).flatten();
        let route = route.unwrap_or_default();
        let departed = || self.departed(&route);
        let chosen = match choose(plan, self.backstop.as_ref(), &route, headers, departed) {
            Admission::Inspect(chosen) => chosen,
            other => return other,
        };
        let is_own = std::ptr::eq(chosen.plan(), &**plan);
        match self
            .requests
            .get(chosen.binding().profile)
            .filter(|_| is_own)
        {
            Some(count) => count.increment(),
            None => requests_metric(&chosen.profile().name).increment(),
        }
        Admission::Inspect(chosen)
    }

    fn departed(&self, route: &[u8]) -> Option<Chosen> {
        let chosen = named(self.departing.as_ref()?, route)?;
        let is_recent = || now().is_ok_and(|now| now < self.loaded_at + DEPARTURE);
        (self.plan.host_buffer.is_none() || is_recent()).then_some(chosen)
    }
}

pub fn choose(
    plan: &Arc<Plan>,
    backstop: Option<&Arc<Plan>>,
    route: &[u8],
    headers: &Headers,
    departed: impl FnOnce() -> Option<Chosen>,
) -> Admission {
    let by_name = named(plan, route).or_else(|| named(backstop?, route));
    if let Some(chosen) = by_name.or_else(departed) {
        return Admission::Inspect(chosen);
    }
    let facts = Facts {
        route,
        metadata: &route_metadata,
        authority: headers.get(":authority").unwrap_or_default(),
        target: headers.get(":path").unwrap_or_default(),
    };
    match plan.choose(&facts) {
        Selection::Inspect(binding) => {
            Chosen::new(plan, binding).map_or(Admission::Ambiguous, Admission::Inspect)
        }
        Selection::Off => Admission::Off,
        Selection::Ambiguous => Admission::Ambiguous,
    }
}

fn named(plan: &Arc<Plan>, route: &[u8]) -> Option<Chosen> {
    Chosen::new(plan, plan.route(route)?)
}

fn requests_metric(profile: &str) -> Metric {
    Metric::new("redan_waf_requests_total", &[("profile", profile)])
}
