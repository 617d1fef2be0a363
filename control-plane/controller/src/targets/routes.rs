//! What each mesh calls a route's rules in Envoy, which is how the filters choose a policy.
//!
//! A mesh serves an edit of a route before the controller has seen it. So the names are those that
//! an edit leaves alone, and one that is new gets no policy that could be wrong for it.

use std::collections::{BTreeMap, BTreeSet};

use redan_routing::{HostPattern, Mesh, Rule};
use redan_translate::export::managed::ProxyKind;

use super::Fault;
use crate::cluster::{Cluster, Key, Route};

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Selection {
    /// The route's name, or with a final `*` its beginning.
    route: String,
    /// Where that is not simply its name in Envoy.
    mesh: Option<Mesh>,
    host: Option<String>,
    pub choice: Choice,
}

impl Selection {
    /// For a filter. `outcome` says what becomes of the requests.
    pub fn rule(&self, outcome: Rule) -> Rule {
        Rule {
            route: Some(self.route.clone()),
            mesh: self.mesh,
            hosts: Vec::from_iter(self.host.clone()),
            ..outcome
        }
    }
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Choice {
    Policy(Key),
    /// The route has no policy of its own.
    Baseline,
    /// The route is yet to be seen, or the requests may be of routes with different policies.
    Unknown,
}

impl From<Option<&Key>> for Choice {
    fn from(policy: Option<&Key>) -> Self {
        policy.cloned().map_or(Self::Baseline, Self::Policy)
    }
}

#[derive(Default)]
pub struct Selected {
    pub selections: Vec<Selection>,
    /// By policy.
    pub faults: Vec<(Key, Fault)>,
}

/// The policy that is attached to a route as a whole, or to one of its rules.
type PolicyOf<'a> = &'a dyn Fn(&Key, Option<&String>) -> Option<&'a Key>;

/// Unless it `sets_unseen_apart`, routes without a policy go unnamed, and can come and go unnoticed.
pub fn select<'a>(
    cluster: &'a Cluster,
    (gateway, kind): (&Key, &ProxyKind),
    policy_of: PolicyOf<'a>,
    sets_unseen_apart: bool,
) -> Selected {
    let routes = cluster.routes.iter().map(|(key, route)| (key, &**route));
    let routes = routes.filter(|(_, route)| cluster.gateways_of(route).any(|own| own == gateway));
    let mut selected = Selected::default();
    match kind {
        ProxyKind::EnvoyGateway { .. } => {
            selected.add_for_envoy_gateway(routes, policy_of, sets_unseen_apart)
        }
        _ => selected.add_for_istio(routes, policy_of, (cluster, gateway)),
    }
    if sets_unseen_apart {
        selected.add(String::new(), None, Choice::Baseline);
        selected.add("*".to_owned(), None, Choice::Unknown);
    } else {
        selected.drop_needless();
    }
    selected
}

/// A rule's route, and its policy.
type NamedRule<'a> = (&'a Key, &'a Route, Option<&'a Key>);

impl Selected {
    fn add(&mut self, route: String, mesh: Option<Mesh>, choice: impl Into<Choice>) {
        self.selections.push(Selection {
            route,
            mesh,
            host: None,
            choice: choice.into(),
        });
    }

    /// A route with the baseline needs a selection only where another's would take its requests.
    fn drop_needless(&mut self) {
        let chosen = self
            .selections
            .iter()
            .filter(|own| own.choice != Choice::Baseline);
        let taken = BTreeSet::from_iter(chosen.map(|own| own.route.clone()));
        self.selections.retain(|own| {
            let mut stems = own.route.match_indices('.').map(|(at, _)| &own.route[..at]);
            taken.contains(&own.route) || stems.any(|stem| taken.contains(&format!("{stem}.*")))
        });
    }

    fn add_for_envoy_gateway<'a>(
        &mut self,
        routes: impl Iterator<Item = (&'a Key, &'a Route)>,
        policy_of: PolicyOf<'_>,
        sets_unseen_apart: bool,
    ) {
        for (key, route) in routes {
            let stem = format!("{}/{}", key.resource.kind().to_lowercase(), key.path());
            let (whole, mesh) = (policy_of(key, None), Some(Mesh::EnvoyGateway));
            self.add(format!("{stem}/*"), None, whole);
            // A new rule's policy may be waiting for it.
            let names_all = sets_unseen_apart && whole.is_none();
            if names_all {
                self.add(format!("{stem}/section/*"), mesh, Choice::Unknown);
            }
            for name in BTreeSet::from_iter(route.rules.iter().flatten()) {
                let own = policy_of(key, Some(name));
                if own.is_some() || names_all {
                    self.add(format!("{stem}/section/{name}"), mesh, own);
                }
            }
        }
    }

    fn add_for_istio<'a>(
        &mut self,
        routes: impl Iterator<Item = (&'a Key, &'a Route)>,
        policy_of: PolicyOf<'a>,
        gateway: (&Cluster, &Key),
    ) {
        let mut by_name = BTreeMap::<String, Vec<NamedRule<'_>>>::new();
        for (key, route) in routes {
            let (stem, whole) = (
                format!("{}.{}", key.namespace, key.name),
                policy_of(key, None),
            );
            let mut add =
                |name, policy| by_name.entry(name).or_default().push((key, route, policy));
            // For the rules that it is yet to get.
            add(format!("{stem}.*"), whole);
            for (index, name) in route.rules.iter().enumerate() {
                let own = name.as_ref().and_then(|name| policy_of(key, Some(name)));
                add(
                    name.clone().unwrap_or_else(|| format!("{stem}.{index}")),
                    own.or(whole),
                );
            }
        }
        for (name, rules) in by_name {
            if rules.iter().any(|rule| rule.2 != rules[0].2) {
                if !name.ends_with('*') {
                    self.add_by_host(&name, &rules, gateway);
                }
            } else if name.ends_with('*') || rules.iter().any(|rule| rule.1.hostnames.is_empty()) {
                self.add(name, Some(Mesh::Istio), rules[0].2);
            } else {
                // A route on another host may be about to take the name too.
                let hosts = rules.iter().flat_map(|(_, route, _)| &route.hostnames);
                for host in BTreeSet::from_iter(hosts.map(|host| pattern(host))) {
                    self.add_on_host(&name, &host, rules[0].2.into());
                }
            }
        }
    }

    fn add_on_host(&mut self, name: &str, host: &HostPattern, choice: Choice) {
        self.selections.push(Selection {
            route: name.to_owned(),
            mesh: Some(Mesh::Istio),
            host: Some(host.to_string()),
            choice,
        });
    }

    /// Istio names a route after its rule alone, and two teams may both have a rule `api`.
    fn add_by_host(&mut self, name: &str, rules: &[NamedRule<'_>], gateway: (&Cluster, &Key)) {
        let hosts = Vec::from_iter(rules.iter().map(|(_, route, _)| hosts(route, gateway)));
        let mut all = hosts.concat();
        all.sort();
        all.dedup();
        for host in all {
            let serving = (rules.iter().zip(&hosts))
                .filter(|(_, own)| own.iter().any(|own| own.covers(&host)));
            let serving = Vec::from_iter(serving.map(|(rule, _)| rule));
            if serving.iter().all(|rule| rule.2 == serving[0].2) {
                self.add_on_host(name, &host, serving[0].2.into());
                continue;
            }
            self.add_on_host(name, &host, Choice::Unknown);
            for policy in serving.iter().filter_map(|rule| rule.2) {
                let rivals = serving.iter().filter(|rule| rule.2 != Some(policy)).take(1);
                self.faults.extend(rivals.map(|(rival, ..)| {
                    let message = format!(
                        "Istio calls a rule of {rival} `{name}` too, on the same host, so neither gets its own policy; rename one"
                    );
                    (policy.clone(), Fault::new("Conflicted", message))
                }));
            }
        }
    }
}

fn pattern(hostname: &str) -> HostPattern {
    hostname.parse().unwrap_or(HostPattern::Any)
}

/// Those that both the route and one of its listeners have.
fn hosts(route: &Route, (cluster, gateway): (&Cluster, &Key)) -> Vec<HostPattern> {
    let mut own = Vec::from_iter(route.hostnames.iter().map(|name| pattern(name)));
    if own.is_empty() {
        own.push(HostPattern::Any);
    }
    let listeners = route.parents.iter().flat_map(|(parent, section)| {
        let parent = cluster.parent(parent).filter(|(key, _)| *key == gateway);
        let all = parent.into_iter().flat_map(|(_, listeners)| listeners);
        all.filter(move |own| section.as_ref().is_none_or(|name| *name == own.name))
    });
    let mut shared = Vec::new();
    for theirs in listeners.map(|listener| {
        listener
            .hostname
            .as_deref()
            .map_or(HostPattern::Any, pattern)
    }) {
        shared.extend(own.iter().filter(|host| theirs.covers(host)).cloned());
        shared.extend(
            own.iter()
                .any(|host| host.covers(&theirs))
                .then_some(theirs),
        );
    }
    shared
}
