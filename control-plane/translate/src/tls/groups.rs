//! Divides many certificates among filter chains.
//!
//! Envoy loads all of a chain's certificates again whenever one arrives, and drains a chain's
//! connections when it gets another. With small groups, a start is linear and a change is local.

use std::collections::{BTreeMap, BTreeSet};

use redan_config::Certificate;
use redan_config::tls::Tls;
use sha2::{Digest, Sha256};

use crate::RuntimeState;

/// Up to so many, there is one group.
const MAX_UNDIVIDED: usize = 64;
/// The most that a group has on average. Each chain costs a connection manager.
const GROUP_SIZE: usize = 48;

pub struct Group<'a> {
    /// Empty in the first group, which takes all other names.
    pub server_names: Vec<String>,
    /// Each with its secret's name, which says nothing of its content. Envoy reads the names for SNI
    /// from the certificates, and falls back on the first.
    pub certificates: Vec<(String, &'a Certificate)>,
}

pub fn of<'a>(tls: &'a Tls, runtime: &'a RuntimeState) -> Vec<Group<'a>> {
    let all = Vec::from_iter(tls.certificates.iter().chain(&runtime.certificates));
    let group = |prefix: &str, server_names, others: &mut dyn Iterator<Item = usize>| {
        let default = all.first().map(|first| ("certificate".to_owned(), *first));
        let others = (1..)
            .zip(others)
            .map(|(number, index)| (format!("{prefix}-{number}"), all[index]));
        Group {
            server_names,
            certificates: default.into_iter().chain(others).collect(),
        }
    };
    if all.len() <= MAX_UNDIVIDED {
        return vec![group("certificate", Vec::new(), &mut (1..all.len()))];
    }
    let mut groups = vec![group("certificate", Vec::new(), &mut (0..0))];
    for (number, (names, mut members)) in divide(&all) {
        members.remove(&0);
        groups.push(group(
            &format!("certificate-{number}"),
            names,
            &mut members.into_iter(),
        ));
    }
    groups
}

/// A name goes where the first certificate for it does, and takes all others for it along.
fn divide(all: &[&Certificate]) -> BTreeMap<usize, (Vec<String>, BTreeSet<usize>)> {
    let count = all.len().div_ceil(GROUP_SIZE).next_power_of_two();
    let (mut places, mut groups) = (BTreeMap::new(), BTreeMap::<_, (Vec<_>, BTreeSet<_>)>::new());
    for (index, certificate) in all.iter().enumerate() {
        let mut names = certificate.server_names();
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
