//! A compiled policy: all that the engine needs, with nothing left to check.

use std::collections::BTreeMap;
use std::sync::Arc;

use redan_routing::{Choice, Facts, Table};
use serde::{Deserialize, Serialize};

use crate::anomaly::Model;
use crate::condition::Scope;
use crate::exclusion::Exclusion;
use crate::matching::Literals;
use crate::seclang::{Program, Rulebook};
use crate::signatures::SignatureSet;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub profiles: Vec<Profile>,
    /// By Envoy's name for the route.
    pub routes: BTreeMap<String, Binding>,
    /// For the other requests. `None` is a rule that switches the filter off.
    pub select: Table<Option<Binding>>,
    /// For requests that nothing claims.
    pub fallback: Binding,
    /// Shared by the profiles.
    pub signature_sets: Vec<SignatureSet>,
    pub rulebook: Rulebook,
    /// Whether secrets stay in audit records, as they do when rules are tested.
    pub unmasked_audit: bool,
    /// Whether the host lets the filter hold headers while it reads the body.
    pub hold_headers: bool,
    /// How much of a body the host can hold, unless it holds all that is inspected.
    pub host_buffer: Option<u32>,
    /// That size is a guess at the least, and the host may well hold more.
    pub host_buffer_is_assumed: bool,
    pub max_buffered: u64,
    /// Whether SecLang rules get the path without repeated slashes.
    pub merge_slashes: bool,
    /// The template for browsers, in place of the built-in one.
    pub error_page: Option<String>,
    /// By the enforced profile.
    pub comparisons: BTreeMap<usize, Comparison>,
}

/// A second profile that judges the same requests during a roll-out, and changes none of them.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Comparison {
    pub binding: Binding,
    pub token: u64,
    pub enforces_new: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binding {
    pub profile: usize,
    pub shadow: bool,
    pub bodies: Bodies,
}

/// What a route or a preset says of request bodies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bodies {
    pub are_files: bool,
    /// In place of the profile's `max_body`.
    pub max_len: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BodyRule {
    pub scope: Scope,
    pub bodies: Bodies,
}

/// One that skips is an exclusion.
#[derive(Debug, Serialize, Deserialize)]
pub struct CustomRule {
    pub name: String,
    pub scope: Scope,
    pub effect: Effect,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Effect {
    Log,
    Block(u16),
    Challenge(Challenge),
}

/// A proof of work: its difficulty, and for how long it counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Challenge {
    pub bits: u8,
    pub secs: u32,
}

/// What a client has shown of one.
#[derive(Clone, Copy, Debug)]
pub struct Proof {
    pub bits: u8,
    pub age_secs: u64,
}

impl Challenge {
    pub const STATUS: u16 = 403;

    pub(crate) fn is_met_by(self, proof: Proof) -> bool {
        proof.bits >= self.bits && proof.age_secs < self.secs.into()
    }
}

impl CustomRule {
    pub const CATEGORY: &str = "custom";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Selection {
    Inspect(Binding),
    Off,
    /// The profile depends on how a server reads the host or the path.
    Ambiguous,
}

/// What happens to a request that cannot be inspected in full. Either way it is logged and counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Block,
    Allow,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Profile {
    pub name: String,
    /// Only profiles of one tenant share collections.
    pub tenant: String,
    pub signature_set: Option<usize>,
    /// Of the rulebook's programs.
    pub program: Option<usize>,
    pub deny_patterns: Literals,
    pub exclusions: Vec<Exclusion>,
    pub custom_rules: Vec<CustomRule>,
    pub model: Option<Model>,
    pub body_rules: Vec<BodyRule>,
    /// The SecLang rules that would refuse a file for its type.
    pub off_for_files: Vec<u64>,
    /// The site's own names and addresses in lower case, with or without a port.
    pub own_hosts: Vec<String>,
    pub block_status: u16,

    pub max_body: u64,
    /// The most that is inspected at a time.
    pub inspect_limit: u32,
    /// What that limit rises to at most, with a higher `max_body`.
    pub inspect_ceiling: u32,
    /// Whether the user chose to let what lies past that limit pass unread.
    pub passes_rest: bool,
    pub max_fields: u32,
    pub max_json_depth: u32,
    pub max_json_string: u32,
    pub max_expansion_ratio: u32,
    /// Globs over `type/subtype`. `None` allows all.
    pub content_types: Option<Vec<String>>,
    pub entropy_threshold: Option<f64>,

    pub on_malformed_body: Action,
    pub on_unknown_encoding: Action,
    pub on_overload: Action,
}

/// A profile, with the plan whose shared parts it uses. It keeps both alive through a reload.
#[derive(Clone, Debug)]
pub struct Chosen {
    plan: Arc<Plan>,
    binding: Binding,
}

impl Plan {
    /// For changing a plan that has judged requests, which the engine remembers by its address.
    /// `None` while an exchange still uses it.
    pub fn edit(plan: &mut Arc<Self>) -> Option<&mut Self> {
        *plan = Arc::try_unwrap(std::mem::take(plan)).map_or_else(|shared| shared, Arc::new);
        Arc::get_mut(plan)
    }

    pub fn has_challenge(&self) -> bool {
        let mut rules = self.profiles.iter().flat_map(|own| &own.custom_rules);
        rules.any(|rule| matches!(rule.effect, Effect::Challenge(_)))
    }

    /// The binding of a route that the policy names.
    pub fn route(&self, name: &[u8]) -> Option<Binding> {
        self.routes.get(str::from_utf8(name).ok()?).copied()
    }

    /// Of the profiles that a server's reading of the path could call for, the one that blocks.
    pub fn choose(&self, facts: &Facts<'_>) -> Selection {
        let or_default = |found: Option<_>| found.unwrap_or(Some(self.fallback));
        let mut bindings: Vec<Binding> = match self.select.choose(facts) {
            Choice::Clear(found) => {
                return or_default(found).map_or(Selection::Off, Selection::Inspect);
            }
            Choice::Several(found) => found.into_iter().filter_map(or_default).collect(),
            Choice::Unknown => return Selection::Ambiguous,
        };
        bindings.sort_by_key(|binding| (binding.shadow, binding.profile));
        // Only what all readings say of bodies holds.
        if bindings
            .windows(2)
            .any(|pair| matches!(pair, [a, b] if a.bodies != b.bodies))
        {
            (bindings.iter_mut()).for_each(|binding| binding.bodies = Bodies::default());
        }
        bindings.dedup();
        match bindings.as_slice() {
            [] => Selection::Off,
            // Neither need be the stricter.
            [_, second, ..] if !second.shadow => Selection::Ambiguous,
            [first, ..] => Selection::Inspect(*first),
        }
    }
}

impl Chosen {
    /// `None` if `binding` is not one of the plan's.
    pub fn new(plan: &Arc<Plan>, binding: Binding) -> Option<Self> {
        (binding.profile < plan.profiles.len()).then(|| Self {
            plan: Arc::clone(plan),
            binding,
        })
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub(crate) fn shared_plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    pub fn binding(&self) -> Binding {
        self.binding
    }

    #[expect(clippy::indexing_slicing, reason = "`new` checked the index")]
    pub fn profile(&self) -> &Profile {
        &self.plan.profiles[self.binding.profile]
    }

    pub(crate) fn program(&self) -> Option<&Program> {
        self.plan.rulebook.programs.get(self.profile().program?)
    }

    pub(crate) fn signatures(&self) -> Option<&SignatureSet> {
        self.plan.signature_sets.get(self.profile().signature_set?)
    }
}
