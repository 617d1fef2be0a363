//! Divides many certificates among filter chains.
//!
//! Envoy loads all of a chain's certificates again whenever one arrives, and drains a chain's
//! connections when it gets another. With small groups, a start is linear and a change is local.

use std::collections::{BTreeMap, BTreeSet};

use redan_config::text::hex;
use redan_config::tls::Tls;
use redan_config::{Certificate, Config};
use sha2::{Digest, Sha256};

use crate::{RuntimeState, connections};

const MAX_UNDIVIDED: usize = 64;
/// The most that a group has on average. Each chain costs a connection manager.
const GROUP_SIZE: usize = 48;

pub struct Group<'a> {
    /// Empty in the first group, which takes all other names.
    pub server_names: Vec<String>,
    /// Each with its secret's name, which a renewal keeps. Envoy reads the names for SNI
    /// from the certificates, and falls back on the first.
    pub certificates: Vec<(String, &'a Certificate)>,
}

/// A connection waits uncounted while Envoy reads its SNI, so limits on connections need one group.
pub fn are_divided(config: &Config, runtime: &RuntimeState) -> bool {
    let count = |tls: &Tls| tls.certificates.len() + runtime.certificates.len();
    config.tls.as_ref().map_or(0, count) > MAX_UNDIVIDED && !connections::is_limited(config)
}

pub fn of<'a>(config: &'a Config, runtime: &'a RuntimeState) -> Vec<Group<'a>> {
    let own = config.tls.iter().flat_map(|tls| &tls.certificates);
    let all = Vec::from_iter(own.chain(&runtime.certificates));
    let group = |server_names, others: Vec<(String, &'a Certificate)>| {
        let default = all.first().map(|first| ("certificate".to_owned(), *first));
        Group {
            server_names,
            certificates: default.into_iter().chain(others).collect(),
        }
    };
    if !are_divided(config, runtime) {
        let others = (1..all.len()).map(|index| (format!("certificate-{index}"), all[index]));
        return vec![group(Vec::new(), others.collect())];
    }
    let names = Vec::from_iter(all.iter().map(|own| own.server_names()));
    let (secrets, mut groups) = (secret_names(&names), vec![group(Vec::new(), Vec::new())]);
    for (server_names, mut members) in divide(names).into_values() {
        members.remove(&0);
        let others = members
            .into_iter()
            .map(|index| (secrets[index].clone(), all[index]));
        groups.push(group(server_names, others.collect()));
    }
    groups
}

/// Secrets arrive before the listener that uses them, so a name must keep its meaning when other
/// certificates come or go.
fn secret_names(names: &[Vec<String>]) -> Vec<String> {
    let mut seen = BTreeMap::<_, u32>::new();
    let name = |own: &Vec<String>| {
        let hash = hex(&Sha256::digest(own.join(" "))[..8]);
        let count = seen.entry(hash.clone()).or_default();
        *count += 1;
        format!("certificate-{hash}-{count}")
    };
    names.iter().map(name).collect()
}

/// A name goes where the first certificate for it does, and takes all others for it along.
fn divide(all: Vec<Vec<String>>) -> BTreeMap<usize, (Vec<String>, BTreeSet<usize>)> {
    let count = all.len().div_ceil(GROUP_SIZE).next_power_of_two();
    let (mut places, mut groups) = (BTreeMap::new(), BTreeMap::<_, (Vec<_>, BTreeSet<_>)>::new());
    for (index, mut names) in all.into_iter().enumerate() {
        // Envoy refuses any other wildcard here, and would never match it.
        names.retain(|name| {
            !name.is_empty() && !name.strip_prefix("*.").unwrap_or(name).contains('*')
        });
        let hash = Sha256::digest(names.first().map_or("", String::as_str));
        let own = usize::from(u16::from_le_bytes([hash[0], hash[1]])) % count;
        for name in names {
            let place = *places.entry(name).or_insert_with_key(|name| {
                groups.entry(own).or_default().0.push(name.clone());
                own
            });
            groups.entry(place).or_default().1.insert(index);
        }
    }
    groups
}
