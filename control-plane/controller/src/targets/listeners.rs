//! The listeners after which Envoy Gateway may name a Gateway's ports: each port's first valid one.

use std::collections::{BTreeMap, BTreeSet};

use crate::cluster::{Cluster, Key};

/// ListenerSets can be thousands, and a patch has room for no more of their listeners.
const MAX_OF_SETS: usize = 32;

/// Its name below the Gateway's, and its port.
pub type Listener = (String, u16);

#[derive(Default)]
pub struct Listeners {
    /// All that a patch should name.
    pub patched: Vec<Listener>,
    /// Those of them that may be in service.
    pub served: Vec<Listener>,
    /// Whether one that would name its port, were it valid, has found no room.
    pub are_too_many: bool,
}

/// Why one of a ListenerSet's should be in the patch. The most pressing is first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    NamesItsPort,
    IsBeforeThatOne,
    /// By its place on the port.
    FollowsIt(usize),
    IsRefused,
}

pub fn listeners(cluster: &Cluster, key: &Key) -> Listeners {
    let mut found = Listeners::default();
    let Some(gateway) = cluster.gateways.get(key) else {
        return found;
    };
    let mut named = BTreeSet::new();
    for own in &gateway.listeners {
        named.extend((own.is_valid == Some(true)).then_some(own.port));
        found.add((own.name.clone(), own.port), own.is_valid != Some(false));
    }
    let mut sets = Vec::from_iter(cluster.listener_sets.iter().filter(|(name, set)| {
        set.gateway == *key && gateway.may_take_set(name.namespace == key.namespace)
    }));
    sets.sort_by_key(|(_, set)| &set.created);
    let (mut places, mut claims) = (BTreeMap::<u16, usize>::new(), Vec::new());
    for (name, set) in sets {
        for own in &set.listeners {
            let place = places.entry(own.port).or_default();
            *place += 1;
            let is_valid = set.is_accepted && own.is_valid == Some(true);
            let claim = match is_valid {
                _ if set.is_refused => Claim::IsRefused,
                _ if named.contains(&own.port) => Claim::FollowsIt(*place),
                true => Claim::NamesItsPort,
                false => Claim::IsBeforeThatOne,
            };
            named.extend(is_valid.then_some(own.port));
            claims.push((
                claim,
                (format!("{}/{}", name.path(), own.name), own.port),
                is_valid,
            ));
        }
    }
    claims.sort();
    found.are_too_many =
        (claims.get(MAX_OF_SETS)).is_some_and(|left| left.0 <= Claim::IsBeforeThatOne);
    for (_, listener, is_valid) in claims.into_iter().take(MAX_OF_SETS) {
        found.add(listener, is_valid);
    }
    found
}

impl Listeners {
    fn add(&mut self, listener: Listener, is_served: bool) {
        self.served.extend(is_served.then(|| listener.clone()));
        self.patched.push(listener);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::{Value, json};

    use super::*;
    use crate::cluster::{Gateway, ListenerSet, Resource};

    #[test]
    fn a_port_keeps_its_first_valid_listener_however_many_come_before_and_after() {
        let key = Key::new(Resource::Gateway, "infra", "public");
        let found = |from: &str, invalid: usize| {
            let mut cluster = Cluster::default();
            let gateway = json!({"spec": {"allowedListeners": {"namespaces": {"from": from}}}});
            Arc::make_mut(&mut cluster.gateways)
                .insert(key.clone(), Gateway::read(&gateway).unwrap().into());
            let said = |kind, is_true| json!([{"type": kind, "status": if is_true { "True" } else { "False" }}]);
            let listener = |n: usize| json!({"name": n.to_string(), "port": 443, "protocol": "HTTPS", "conditions": said("Programmed", n >= invalid)});
            let all = Value::from_iter((0..64).map(listener));
            let set = json!({
                "metadata": {"namespace": "team"},
                "spec": {"parentRef": {"namespace": "infra", "name": "public"}, "listeners": all},
                "status": {"conditions": said("Accepted", true), "listeners": all},
            });
            let name = Key::new(Resource::ListenerSet, "team", "set");
            Arc::make_mut(&mut cluster.listener_sets)
                .insert(name, ListenerSet::read(&set).unwrap().into());
            listeners(&cluster, &key)
        };
        for (invalid, are_too_many) in [(0, false), (31, false), (40, true)] {
            let found = found("All", invalid);
            assert_eq!(found.served[0], (format!("team/set/{invalid}"), 443));
            assert_eq!(
                (found.patched.len(), found.are_too_many),
                (32, are_too_many)
            );
        }
        assert!(found("Same", 0).patched.is_empty());
    }
}
