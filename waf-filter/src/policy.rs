//! A loaded policy, and the choice of a profile for a request.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use redan_engine::plan::{Chosen, Selection};
use redan_engine::{Budget, Plan};
use redan_filter_support::{Headers, Level, Metric, Property, log, now, route_metadata};
use redan_routing::Facts;

thread_local! {
    /// Shared by the configurations in a VM, since they share its memory.
    pub static BUDGET: Budget = Budget::default();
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
}

pub enum Admission {
    Inspect(Chosen),
    Off,
    /// The profile depends on how a server reads the host or the path.
    Ambiguous,
}

impl Policy {
    pub fn load(configuration: &[u8]) -> Result<Rc<Self>, String> {
        let loaded = redan_compiler::load(configuration).map_err(|problem| problem.to_string())?;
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
        let by_name =
            !plan.routes.is_empty() || self.departing.is_some() || plan.select.names_routes();
        let route = by_name.then(|| Property::ROUTE_NAME.get()).flatten();
        let route = route.unwrap_or_default();
        let own = plan.route(&route);
        if own.is_none()
            && let Some(old) = &self.departing
            && let Some(chosen) = old
                .route(&route)
                .and_then(|binding| Chosen::new(old, binding))
            && (plan.host_buffer.is_none()
                || now().is_ok_and(|now| now < self.loaded_at + DEPARTURE))
        {
            requests_metric(&chosen.profile().name).increment();
            return Admission::Inspect(chosen);
        }
        let facts = || Facts {
            route: &route,
            metadata: &route_metadata,
            authority: headers.get(":authority").unwrap_or_default(),
            target: headers.get(":path").unwrap_or_default(),
        };
        let binding = match own.map_or_else(|| plan.choose(&facts()), Selection::Inspect) {
            Selection::Inspect(binding) => binding,
            Selection::Off => return Admission::Off,
            Selection::Ambiguous => return Admission::Ambiguous,
        };
        self.requests
            .get(binding.profile)
            .inspect(|count| count.increment());
        Chosen::new(plan, binding).map_or(Admission::Ambiguous, Admission::Inspect)
    }
}

fn requests_metric(profile: &str) -> Metric {
    Metric::new("redan_waf_requests_total", &[("profile", profile)])
}
