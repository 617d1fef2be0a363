//! Finds what each policy is attached to, by the Gateway API's conventions.
//!
//! An ancestor is the Gateway or the workload whose proxies enforce a policy.

mod listeners;
mod proxies;
mod routes;

use std::collections::{BTreeMap, BTreeSet};

use redan_resources::{Kind, TargetRef};

use crate::cluster::{Cluster, Key, Resource};
pub use listeners::{Listener, listeners};
pub use proxies::{Located, identity};
pub use routes::{Choice, Selection};

/// Why a policy does not count, or not yet, as a condition's reason and message.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub reason: &'static str,
    pub message: String,
}

impl Fault {
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { reason, message }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new("Invalid", message)
    }
}

#[derive(Default)]
pub struct Targets {
    /// For each policy, its ancestors and the targets that have none, with what is wrong there.
    pub places: BTreeMap<Key, BTreeMap<Key, Option<Fault>>>,
    /// Those that have a policy.
    pub ancestors: BTreeMap<Key, Ancestor>,
    claims: Claims,
}

pub struct Ancestor {
    pub proxies: Result<Located, Fault>,
    /// By [`Kind`].
    layouts: [Layout; 2],
}

/// An ancestor's policies of one kind.
#[derive(Default)]
pub struct Layout {
    /// The ancestor's own.
    pub baseline: Option<Key>,
    pub of_routes: BTreeSet<Key>,
    pub selections: Vec<Selection>,
}

/// The policy of a kind that has a target, or one rule of it.
type Claims = BTreeMap<(Kind, Key, Option<String>), Key>;

impl Ancestor {
    pub fn layout(&self, kind: Kind) -> &Layout {
        &self.layouts[kind as usize]
    }
}

impl Targets {
    pub fn find(cluster: &Cluster, envoy_gateway_namespace: &str) -> Self {
        let (mut targets, mut claims) = (Self::default(), Claims::new());
        let mut policies = Vec::from_iter(cluster.policies.iter());
        policies.sort_by_key(|(key, policy)| (&policy.created, *key));
        for (key, policy) in policies {
            let kind = key.kind();
            for reference in &policy.targets {
                let target = target_of(key, reference);
                let ancestors = match ancestors_of(cluster, &target, reference) {
                    Ok(ancestors) => ancestors,
                    Err(fault) => {
                        targets.note(key, target, Some(fault));
                        continue;
                    }
                };
                let claim = (kind, target.clone(), reference.section_name.clone());
                let holder = claims.entry(claim).or_insert_with(|| key.clone());
                let conflict = (holder != key)
                    .then(|| Fault::new("Conflicted", format!("the older {holder} has {target}")));
                for place in ancestors {
                    targets.note(key, place.clone(), conflict.clone());
                    if conflict.is_some() {
                        continue;
                    }
                    let ancestor =
                        targets
                            .ancestors
                            .entry(place.clone())
                            .or_insert_with(|| Ancestor {
                                proxies: proxies::locate(cluster, &place, envoy_gateway_namespace),
                                layouts: Default::default(),
                            });
                    let layout = &mut ancestor.layouts[kind as usize];
                    match place == target {
                        true => layout.baseline = Some(key.clone()),
                        false => _ = layout.of_routes.insert(key.clone()),
                    }
                }
            }
        }
        Self { claims, ..targets }
    }

    /// A rule stays with its route's policy until its own one `counts`.
    pub fn select_routes(&mut self, cluster: &Cluster, counts: impl Fn(&Key) -> bool) {
        let (mut faults, claims) = (Vec::new(), &self.claims);
        for (key, ancestor) in &mut self.ancestors {
            for (kind, layout) in Kind::ALL.into_iter().zip(&mut ancestor.layouts) {
                layout
                    .of_routes
                    .retain(|policy| Some(policy) != layout.baseline.as_ref());
                if let Ok(located) = &ancestor.proxies
                    && (!layout.of_routes.is_empty()
                        || kind == Kind::Cache
                            && layout.baseline.is_some()
                            && key.resource == Resource::Gateway)
                {
                    let policy_of = |route: &Key, rule: Option<&String>| {
                        let policy = claims.get(&(kind, route.clone(), rule.cloned()));
                        policy.filter(|policy| rule.is_none() || counts(policy))
                    };
                    // An unseen route gets the WAF's baseline like any other, and nothing else.
                    let has_baseline = layout.baseline.as_ref().is_some_and(&counts);
                    let sets_unseen_apart = (kind == Kind::Waf) != has_baseline;
                    let proxies = (key, &located.proxies.kind);
                    let found = routes::select(cluster, proxies, &policy_of, sets_unseen_apart);
                    layout.selections = found.selections;
                    faults.extend(
                        found
                            .faults
                            .into_iter()
                            .map(|(policy, fault)| (policy, key.clone(), fault)),
                    );
                }
            }
        }
        for (policy, ancestor, fault) in faults {
            self.note(&policy, ancestor, Some(fault));
        }
    }

    /// A place keeps its first fault.
    pub fn note(&mut self, policy: &Key, place: Key, fault: Option<Fault>) {
        let known = self
            .places
            .entry(policy.clone())
            .or_default()
            .entry(place)
            .or_default();
        *known = known.take().or(fault);
    }

    /// Where the policy counts, each with its layout.
    pub fn attachments<'a>(
        &'a self,
        policy: &'a Key,
    ) -> impl Iterator<Item = (&'a Key, &'a Layout)> {
        let places = self.places.get(policy).into_iter().flat_map(BTreeMap::keys);
        let layouts = places
            .filter_map(move |key| Some((key, self.ancestors.get(key)?.layout(policy.kind()))));
        layouts.filter(move |(_, layout)| {
            layout.baseline.as_ref() == Some(policy) || layout.of_routes.contains(policy)
        })
    }
}

fn target_of(policy: &Key, reference: &TargetRef) -> Key {
    let mut kinds = Resource::ROUTES.into_iter().chain(Resource::WORKLOADS);
    let resource = kinds.find(|resource| resource.kind() == reference.kind);
    Key::new(
        resource.unwrap_or(Resource::Gateway),
        &policy.namespace,
        &reference.name,
    )
}

fn ancestors_of(
    cluster: &Cluster,
    target: &Key,
    reference: &TargetRef,
) -> Result<BTreeSet<Key>, Fault> {
    let missing = |what: String| Err(Fault::new("TargetNotFound", what));
    let (kind, group) = (target.resource.kind(), target.resource.group());
    if (kind, group) != (&reference.kind, &reference.group) {
        return Err(Fault::invalid(format!(
            "the group of a {kind} is `{group}`"
        )));
    }
    let Some(route) = cluster.routes.get(target) else {
        return match &reference.section_name {
            _ if !cluster.gateways.contains_key(target)
                && !cluster.workloads.contains_key(target) =>
            {
                missing(format!("there is no {target}"))
            }
            Some(_) => Err(Fault::invalid("`sectionName` can only name a route's rule")),
            None => Ok([target.clone()].into()),
        };
    };
    let gateways = BTreeSet::from_iter(cluster.gateways_of(route).cloned());
    match &reference.section_name {
        Some(name) if !route.rules.contains(&reference.section_name) => {
            missing(format!("{target} has no rule `{name}`"))
        }
        _ if gateways.is_empty() => missing(format!("no Gateway has accepted {target}")),
        _ => Ok(gateways),
    }
}
