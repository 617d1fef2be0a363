//! The listeners after which Envoy Gateway may name one of a Gateway's ports.

use std::collections::BTreeMap;

use crate::cluster::{Cluster, Key};

/// ListenerSets can be thousands, and a patch has room for no more of their listeners.
const MAX_OF_SETS: usize = 32;

/// Its name below the Gateway's, and its port.
pub type Listener = (String, u16);

/// Each with whether the Gateway has accepted it. A port is named after its first valid listener,
/// so ListenerSets' count in that order.
pub fn listeners(cluster: &Cluster, key: &Key) -> Vec<(Listener, bool)> {
    let Some(gateway) = cluster.gateways.get(key) else {
        return Vec::new();
    };
    let sets = cluster.listener_sets.iter();
    let mut sets =
        Vec::from_iter(sets.filter(|(_, set)| gateway.takes_listener_sets && set.gateway == *key));
    sets.sort_by_key(|(_, set)| (!set.is_accepted, &set.created));
    let (mut on_port, mut of_sets) = (BTreeMap::<u16, usize>::new(), Vec::new());
    for (key, set) in sets {
        for listener in &set.listeners {
            let place = on_port.entry(listener.port).or_default();
            *place += 1;
            let name = format!("{}/{}", key.path(), listener.name);
            of_sets.push((*place, ((name, listener.port), set.is_accepted)));
        }
    }
    of_sets.sort_by_key(|(place, _)| *place);
    let of_sets = of_sets
        .into_iter()
        .take(MAX_OF_SETS)
        .map(|(_, listener)| listener);
    let own = (gateway.listeners.iter()).map(|own| ((own.name.clone(), own.port), true));
    own.chain(of_sets).collect()
}
