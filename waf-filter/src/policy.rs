//! A loaded policy, and the choice of a profile for a request.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use redan_engine::plan::{Binding, Chosen};
use redan_engine::{Budget, Plan};
use redan_filter_support::{Level, Metric, log};

thread_local! {
    /// Shared by the configurations in a VM, since they share its memory.
    pub static BUDGET: Budget = Budget::default();
    static LATEST: RefCell<Weak<Policy>> = const { RefCell::new(Weak::new()) };
}

pub struct Policy {
    plan: Arc<Plan>,
    pub version: u64,
    /// By profile.
    requests: Vec<Metric>,
    /// The plan before this one, if it has routes that this one lacks. Envoy gets a new policy
    /// before the new routes, so for a moment it still serves the routes that are going away.
    departing: Option<Arc<Plan>>,
}

impl Policy {
    pub fn load(configuration: &[u8]) -> Result<Rc<Self>, String> {
        let loaded = redan_compiler::load(configuration).map_err(|problem| problem.to_string())?;
        for warning in &loaded.warnings {
            log(Level::Warn, format!("redan-waf: {warning}"));
        }
        let plan = Arc::new(loaded.plan);
        let previous = LATEST
            .with_borrow(Weak::upgrade)
            .map(|policy| Arc::clone(&policy.plan));
        let policy = Rc::new(Self {
            version: loaded.version,
            requests: plan
                .profiles
                .iter()
                .map(|profile| requests_metric(&profile.name))
                .collect(),
            departing: previous
                .filter(|old| old.routes.keys().any(|r| !plan.routes.contains_key(r))),
            plan,
        });
        LATEST.set(Rc::downgrade(&policy));
        Metric::new("redan_waf_policy_version", &[]).set(policy.version);
        Ok(policy)
    }

    /// Whether the route's name can make a difference. Asking the host for it is not free.
    pub fn has_routes(&self) -> bool {
        !self.plan.routes.is_empty() || self.departing.is_some()
    }

    /// Chooses the route's profile, and counts the request.
    pub fn admit(&self, route: &[u8]) -> Option<Chosen> {
        let own = self.plan.route(route);
        if own.is_none()
            && let Some(old) = &self.departing
            && let Some(binding) = old.route(route)
        {
            let chosen = Chosen::new(old, binding)?;
            requests_metric(&chosen.profile().name).increment();
            return Some(chosen);
        }
        let binding: Binding = own.unwrap_or(self.plan.fallback);
        self.requests.get(binding.profile)?.increment();
        Chosen::new(&self.plan, binding)
    }
}

fn requests_metric(profile: &str) -> Metric {
    Metric::new("redan_waf_requests_total", &[("profile", profile)])
}
