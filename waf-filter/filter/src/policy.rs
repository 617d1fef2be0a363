//! A loaded configuration, and the choice of a profile for a request.

use std::sync::Arc;

use redan_challenge::keys::{self, Key};
use redan_compiler::Problem;
use redan_compiler::staged::Staged;
use redan_engine::Plan;
use redan_engine::plan::{Chosen, Selection};
use redan_filter_api::{Headers, Level, Runtime, Stream};
use redan_routing::Facts;

/// The filter's configuration, which all workers may share.
pub struct Policy {
    pub(crate) plan: Arc<Plan>,
    pub(crate) version: u64,
    /// During a roll-out, for the routes whose profile is newer than `plan`.
    pub(crate) backstop: Option<Arc<Plan>>,
    pub(crate) compared: Option<ComparedPolicy>,
    pub(crate) retain: Retain,
    /// For recorded requests, whose cookies cannot be checked: a challenge hides no other verdict.
    pub defers_challenges: bool,
    /// For challenges.
    pub(crate) keys: Vec<Key>,
}

/// A second policy that judges the same requests during a roll-out, and changes none of them.
#[derive(Clone)]
pub struct ComparedPolicy {
    pub plan: Arc<Plan>,
    pub version: u64,
    /// Names one stage of one roll-out.
    pub token: u64,
    /// Whether the new policy is the enforced one.
    pub enforces_new: bool,
}

/// What the filter keeps of a request that it has reported, for `Filter::into_exchange`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Retain {
    #[default]
    Nothing,
    Findings,
    /// The findings, and how each rule matched.
    Evidence,
}

pub enum Admission {
    Inspect(Chosen),
    Off,
    /// The profile depends on how a server reads the host or the path.
    Ambiguous,
}

impl Policy {
    /// For a caller that has loaded the plan itself, and wants to see what the filter found.
    pub fn new(plan: Arc<Plan>, retain: Retain) -> Self {
        Self {
            plan,
            version: 0,
            backstop: None,
            compared: None,
            retain,
            defers_challenges: false,
            keys: Vec::new(),
        }
    }

    /// From JSON, a bundle, or a roll-out's envelope of bundles.
    pub(crate) fn load<const COMPILES: bool>(
        host: &impl Runtime,
        configuration: &[u8],
    ) -> Result<Self, Problem> {
        let load = |bytes| match COMPILES {
            true => redan_compiler::load(bytes),
            false => redan_compiler::load_precompiled(bytes),
        };
        let (keys, configuration) =
            keys::split(configuration).ok_or_else(|| Problem::general("its keys are damaged"))?;
        let staged = Staged::decode(configuration)?;
        let enforced = load(staged.enforced)?;
        let backstop = staged.backstop.map(load).transpose()?;
        let compared = staged.trial.map(|trial| {
            load(trial.compared).map(|loaded| ComparedPolicy {
                plan: Arc::new(loaded.plan),
                version: loaded.version,
                token: trial.token,
                enforces_new: trial.enforces_new,
            })
        });
        let compared = compared.transpose()?;
        for warning in &enforced.warnings {
            host.log(Level::Warn, &format!("redan-waf: {warning}"));
        }
        Ok(Self {
            plan: Arc::new(enforced.plan),
            version: enforced.version,
            backstop: backstop.map(|loaded| Arc::new(loaded.plan)),
            compared,
            retain: Retain::Nothing,
            defers_challenges: false,
            keys,
        })
    }
}

/// By the route's name in `plan` or else in `backstop`, then by `otherwise`, then by the plan's rules.
pub fn choose(
    stream: &impl Stream,
    (plan, backstop): (&Arc<Plan>, Option<&Arc<Plan>>),
    route: &[u8],
    headers: &Headers,
    otherwise: impl FnOnce() -> Option<Chosen>,
) -> Admission {
    let by_name = named(plan, route).or_else(|| named(backstop?, route));
    if let Some(chosen) = by_name.or_else(otherwise) {
        return Admission::Inspect(chosen);
    }
    let facts = Facts {
        route,
        metadata: &|filter, key| stream.route_metadata(filter, key),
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

pub fn named(plan: &Arc<Plan>, route: &[u8]) -> Option<Chosen> {
    Chosen::new(plan, plan.route(route)?)
}
