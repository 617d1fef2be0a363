//! Composes an ancestor's WafPolicies into one policy for its WAF, and another for its canaries.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use redan_challenge::keys;
use redan_compiler::{Comparison, Policy};
use redan_config::FilterConfig;
use redan_fleet::rollout::{Stage, Trial};
use redan_resources::Settings;
use redan_routing::Rule;
use redan_translate::export::managed::Installation;
use redan_translate::{Snapshot, StagedCanary};

use super::challenge::{self, Seed};
use super::checks::Checked;
use super::history::{History, Version};
use super::members::Members;
use super::served::{Parts, SALT, Served};
use crate::cluster::Key;
use crate::targets::{Choice, Fault, identity};

/// The filter's built-in profile. It stands in where a route should have a WAF, and none can be had.
const BALANCED: &str = "default";

pub struct Composer {
    pub feed: Snapshot,
    pub served: Arc<Served>,
    pub bundle: Option<Arc<FilterConfig>>,
    pub policy: Arc<Policy>,
    /// Empty unless a policy has a challenge.
    pub keys: Vec<keys::Key>,
    canary: Option<FilterConfig>,
    /// Of the two bundles.
    drafts: [Draft; 2],
}

/// A policy before its profiles are copied in, so that it is cheap to make and to compare.
#[derive(Default, PartialEq)]
struct Draft {
    profiles: BTreeMap<String, Profile>,
    select: Vec<Rule>,
    comparisons: BTreeMap<String, Comparison>,
}

struct Profile {
    tenant: String,
    checked: Rc<Checked>,
}

impl PartialEq for Profile {
    fn eq(&self, other: &Self) -> bool {
        self.checked.id == other.checked.id
    }
}

/// The version that a proxy enforces and, on a canary, the one that it compares with that.
struct Versions<'a> {
    enforced: &'a Rc<Version>,
    compared: Option<(&'a Rc<Version>, &'a Trial)>,
}

impl<'a> Versions<'a> {
    fn of(history: &'a History, is_canary: bool) -> Option<Self> {
        let live = history.record.live.as_ref()?;
        let (enforced, compared) = match (&history.record.trial, is_canary) {
            (Some((new, trial)), true) if trial.stage == Stage::Shadow => {
                (live, Some((new, trial)))
            }
            (Some((new, trial)), true) => (new, Some((live, trial))),
            (Some((new, trial)), false) if trial.stage == Stage::Watch => (new, None),
            _ => (live, None),
        };
        Some(Self { enforced, compared })
    }
}

impl Composer {
    pub fn new(installation: &Installation) -> Self {
        Self {
            feed: installation.waf_feed(None, None, &[]),
            keys: Vec::new(),
            served: Arc::default(),
            bundle: None,
            policy: Arc::default(),
            canary: None,
            drafts: Default::default(),
        }
    }

    pub fn compose(&mut self, installation: &Installation, members: &mut Members<'_>, seed: &Seed) {
        let (audience, mut parts) = (identity(members.ancestor), Parts::default());
        let all = members.baseline.iter().chain(&members.of_routes);
        let trials = all.filter_map(|(_, history)| history.record.trial.as_ref());
        // All roll-outs of an ancestor share its canaries.
        let cutoff = trials
            .filter_map(|(_, trial)| trial.cutoffs.get(&audience).copied())
            .min();
        let drafts = [
            Draft::of(members, false, &mut parts),
            cutoff
                .map(|_| Draft::of(members, true, &mut parts))
                .unwrap_or_default(),
        ];
        let mut profiles = drafts.iter().flat_map(|draft| draft.profiles.values());
        let has_challenge = profiles.any(|own| matches!(&own.checked.effective.settings, Settings::Waf { profile, .. } if profile.has_challenge()));
        let keys = if has_challenge {
            challenge::keys(seed, &audience)
        } else {
            Vec::new()
        };
        let is_news = keys != self.keys || drafts != self.drafts || cutoff != self.served.cutoff;
        if let Err(fault) = self.compile(drafts, members) {
            let all = members.baseline.iter().chain(&members.of_routes);
            members
                .faults
                .extend(all.map(|(key, _)| ((*key).clone(), fault.clone())));
            return;
        }
        let canary = self.canary.as_ref().zip(cutoff);
        if is_news {
            let staged = canary.map(|(waf, cutoff)| StagedCanary {
                waf: waf.clone(),
                token: 0,
                cutoff,
            });
            self.feed = installation.waf_feed(self.bundle.as_deref(), staged, &keys);
            self.keys = keys;
        }
        let canary = canary.map(|(waf, cutoff)| (waf.version, cutoff));
        self.served = self
            .served
            .then(&parts, self.feed.policies.waf, canary)
            .into();
    }

    fn compile(&mut self, drafts: [Draft; 2], members: &mut Members<'_>) -> Result<(), Fault> {
        let mut compile = |draft: &Draft| {
            if draft.select.iter().all(|rule| rule.off) {
                return Ok((None, Arc::default()));
            }
            let compiled = members
                .checks
                .compilers
                .compile(members.ancestor, draft.policy());
            let (compiled, policy) =
                compiled.map_err(|problem| Fault::invalid(problem.to_string()))?;
            let (bytes, version) = (compiled.bundle, compiled.version);
            Ok((Some(FilterConfig { bytes, version }), policy))
        };
        let [ordinary, canary] = [0, 1]
            .map(|index| (drafts[index] != self.drafts[index]).then(|| compile(&drafts[index])));
        let (ordinary, canary) = (ordinary.transpose()?, canary.transpose()?);
        if let Some((bundle, policy)) = ordinary {
            (self.bundle, self.policy) = (bundle.map(Arc::new), policy);
        }
        if let Some((bundle, _)) = canary {
            self.canary = bundle;
        }
        self.drafts = drafts;
        Ok(())
    }
}

impl Draft {
    fn of(members: &mut Members<'_>, is_canary: bool, parts: &mut Parts) -> Self {
        let mut draft = Self::default();
        let baseline = members
            .baseline
            .and_then(|(key, history)| Some((key, Versions::of(history, is_canary)?)));
        let balanced = Rule {
            profile: Some(BALANCED.to_owned()),
            ..Rule::default()
        };
        let of_baseline = baseline.as_ref().map(|(key, own)| {
            draft
                .add(members, (key, None, own), parts)
                .unwrap_or(balanced.clone())
        });
        let stand_in = of_baseline.clone().unwrap_or(balanced);
        let rest = of_baseline.unwrap_or(Rule {
            off: true,
            ..Rule::default()
        });
        let mut rules = BTreeMap::new();
        for (key, history) in members.of_routes.clone() {
            if let Some(own) = Versions::of(history, is_canary) {
                let versions = (key, baseline.as_ref().map(|(_, own)| own), &own);
                rules.insert(
                    key,
                    draft
                        .add(members, versions, parts)
                        .unwrap_or(stand_in.clone()),
                );
            }
        }
        for selection in &members.layout.selections {
            let rule = match &selection.choice {
                Choice::Policy(key) => rules.get(key).inspect(|_| parts.add(key, selection)),
                Choice::Baseline => None,
                Choice::Unknown => Some(&stand_in),
            };
            (draft.select).push(selection.rule(rule.unwrap_or(&rest).clone()));
        }
        draft.select.push(Rule {
            hosts: vec!["*".to_owned()],
            ..rest
        });
        draft
    }

    /// Adds a policy's profile, and gives the rule for its requests.
    fn add(
        &mut self,
        members: &mut Members<'_>,
        (key, baseline, own): (&Key, Option<&Versions<'_>>, &Versions<'_>),
        parts: &mut Parts,
    ) -> Option<Rule> {
        let under = baseline.map(|baseline| baseline.enforced);
        let enforced = members.check(key, under, own.enforced)?;
        parts.add(key, &enforced.id);
        if !enforced.effective.is_enabled {
            return Some(Rule {
                off: true,
                ..Rule::default()
            });
        }
        // A baseline's roll-out is tried on each route that has none of its own.
        let compared = match (
            own.compared,
            baseline.and_then(|baseline| baseline.compared),
        ) {
            (Some((version, trial)), _) => Some((under, version, trial)),
            (None, Some((version, trial))) => Some((Some(version), own.enforced, trial)),
            (None, None) => None,
        };
        if let Some((under, version, trial)) = compared
            && let Some(checked) = members.check(key, under, version)
        {
            let profile = format!("{} (compared)", key.path());
            let comparison = Comparison {
                shadow: self.insert(profile.clone(), key, checked),
                profile,
                token: trial.token,
                enforces_new: trial.stage != Stage::Shadow,
            };
            parts.add(key, trial.token);
            self.comparisons.insert(key.path(), comparison);
        }
        Some(Rule {
            shadow: self.insert(key.path(), key, enforced),
            profile: Some(key.path()),
            ..Rule::default()
        })
    }

    /// Returns whether the profile is in shadow mode.
    fn insert(&mut self, name: String, policy: &Key, checked: Rc<Checked>) -> bool {
        let is_shadow = matches!(
            checked.effective.settings,
            Settings::Waf { shadow: true, .. }
        );
        let tenant = policy.namespace.clone();
        self.profiles.insert(name, Profile { tenant, checked });
        is_shadow
    }

    fn policy(&self) -> Policy {
        let mut policy = Policy {
            schema: Some(SALT.clone()),
            select: self.select.clone(),
            comparisons: self.comparisons.clone(),
            hold_headers: true,
            // The listener is not ours, and meshes give it this much.
            host_buffer_kb: Some(32),
            ..Policy::default()
        };
        for (name, Profile { tenant, checked }) in &self.profiles {
            if let Settings::Waf { profile, .. } = &checked.effective.settings {
                policy.profiles.insert(name.clone(), (**profile).clone());
                policy.tenants.insert(name.clone(), tenant.clone());
            }
            for (path, text) in checked
                .versions
                .iter()
                .flat_map(|version| &version.content.files)
            {
                policy
                    .files
                    .entry(path.clone())
                    .or_insert_with(|| text.clone());
            }
        }
        policy
    }
}
