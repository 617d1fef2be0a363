//! What each mesh calls a route's rules in Envoy, which is how the filters choose a policy.

use std::collections::{BTreeMap, BTreeSet};

use redan_routing::{HostPattern, Rule};
use redan_translate::export::managed::ProxyKind;

use super::Fault;
use crate::cluster::{Cluster, Gateway, Key, Route};

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Selection {
    /// Envoy's name for the route, or with a final `*` its beginning.
    pub route: String,
    pub host: Option<String>,
    pub choice: Choice,
}

impl Selection {
    /// For a filter. `outcome` says what becomes of the requests.
    pub fn rule(&self, outcome: Rule) -> Rule {
        Rule {
            route: Some(self.route.clone()),
            hosts: Vec::from_iter(self.host.clone()),
            ..outcome
        }
    }
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Choice {
    Policy(Key),
    /// The requests may be of routes with different policies, so none of those may have them.
    Contested,
}

#[derive(Default)]
pub struct Selected {
    pub selections: Vec<Selection>,
    /// By policy.
    pub faults: Vec<(Key, Fault)>,
}

/// The policy that is attached to a route as a whole, or to one of its rules.
type PolicyOf<'a> = &'a dyn Fn(&Key, Option<&String>) -> Option<&'a Key>;

pub fn select(
    cluster: &Cluster,
    gateway: &Key,
    kind: &ProxyKind,
    policy_of: PolicyOf<'_>,
) -> Selected {
    let is_attached = |route: &Route| route.parents.iter().any(|(parent, _)| parent == gateway);
    let routes = cluster
        .routes
        .iter()
        .filter(|(_, route)| is_attached(route));
    let mut selected = Selected::default();
    let mut by_name = BTreeMap::<String, Vec<NamedRule<'_>>>::new();
    for (key, route) in routes {
        let whole = policy_of(key, None);
        let rules = route.rules.iter().enumerate();
        let rules = rules.map(|(index, name)| {
            (
                index,
                name,
                name.as_ref().and_then(|name| policy_of(key, Some(name))),
            )
        });
        if let ProxyKind::EnvoyGateway { .. } = kind {
            let stem = format!("{}/{}", key.resource.kind().to_lowercase(), key.path());
            selected.add(format!("{stem}/*"), None, whole);
            rules.for_each(|(index, _, own)| {
                selected.add(format!("{stem}/rule/{index}/*"), None, own)
            });
            continue;
        }
        for (index, name, own) in rules {
            let name = name
                .clone()
                .unwrap_or_else(|| format!("{}.{}.{index}", key.namespace, key.name));
            by_name
                .entry(name)
                .or_default()
                .push((key, route, own.or(whole)));
        }
    }
    for (name, rules) in by_name {
        let first = rules[0].2;
        match cluster
            .gateways
            .get(gateway)
            .filter(|_| rules.iter().any(|rule| rule.2 != first))
        {
            // A VirtualService or a ListenerSet's route, of which nothing is known here, may have the name too.
            None if rules
                .iter()
                .all(|(_, route, _)| !route.hostnames.is_empty()) =>
            {
                let hosts = rules.iter().flat_map(|(_, route, _)| &route.hostnames);
                let hosts = hosts.map(|host| pattern(host).to_string());
                for host in BTreeSet::from_iter(hosts) {
                    selected.add(name.clone(), Some(host), first);
                }
            }
            None => selected.add(name, None, first),
            Some(listeners) => selected.add_by_host(&name, &rules, (gateway, listeners)),
        }
    }
    selected
}

/// A rule's route, and its policy.
type NamedRule<'a> = (&'a Key, &'a Route, Option<&'a Key>);

impl Selected {
    fn add(&mut self, route: String, host: Option<String>, policy: Option<&Key>) {
        let choice = policy.cloned().map(Choice::Policy);
        self.selections.extend(choice.map(|choice| Selection {
            route,
            host,
            choice,
        }));
    }

    /// Istio names a route after its rule alone, and two teams may both have a rule `api`.
    fn add_by_host(&mut self, name: &str, rules: &[NamedRule<'_>], gateway: (&Key, &Gateway)) {
        let hosts = Vec::from_iter(rules.iter().map(|(_, route, _)| hosts(route, gateway)));
        let mut all = hosts.concat();
        all.sort();
        all.dedup();
        for host in all {
            let serving = (rules.iter().zip(&hosts))
                .filter(|(_, own)| own.iter().any(|own| own.covers(&host)));
            let serving = Vec::from_iter(serving.map(|(rule, _)| rule));
            let (route, host) = (name.to_owned(), Some(host.to_string()));
            if serving.iter().all(|rule| rule.2 == serving[0].2) {
                self.add(route, host, serving[0].2);
                continue;
            }
            let choice = Choice::Contested;
            self.selections.push(Selection {
                route,
                host,
                choice,
            });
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
fn hosts(route: &Route, (key, gateway): (&Key, &Gateway)) -> Vec<HostPattern> {
    let mut own = Vec::from_iter(route.hostnames.iter().map(|name| pattern(name)));
    if own.is_empty() {
        own.push(HostPattern::Any);
    }
    let listeners = gateway.listeners.iter().filter(|listener| {
        let mut parents = route.parents.iter();
        parents.any(|(parent, section)| {
            parent == key && section.as_ref().is_none_or(|name| *name == listener.name)
        })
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
