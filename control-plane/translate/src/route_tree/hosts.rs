//! Many hosts as one virtual host, with a tree by the host's name.

use std::mem;

use envoy_types::pb::envoy::config::route::v3::VirtualHost;
use envoy_types::pb::xds::r#type::matcher::v3::matcher::OnMatch;

use super::leaf::MAX_DEPTH;
use super::{paths, refusals};
use crate::predicate::{self, header_starts_with};

const MAX_LISTED_HOSTS: usize = 8;

/// Each has one domain without a wildcard, and they differ only in that and in their routes.
pub fn merge(mut hosts: Vec<VirtualHost>) -> Option<VirtualHost> {
    hosts.sort_by(|a, b| a.domains.cmp(&b.domains));
    let (mut general, mut named) = (Vec::new(), Vec::new());
    for host in &mut hosts {
        general = refusals::take_general(&mut host.routes);
        named.push((
            host.domains.concat(),
            paths::tree(mem::take(&mut host.routes)),
        ));
    }
    Some(VirtualHost {
        name: "hosts".to_owned(),
        domains: Vec::from_iter(named.iter().map(|(name, _)| name.clone())),
        matcher: Some(predicate::list(general, tree(&mut named, 0))),
        ..hosts.pop()?
    })
}

/// The names are sorted. A request has one of them, perhaps with a port, so the longest that it
/// starts with is its own, and the shortest needs no test.
fn tree(named: &mut [(String, OnMatch)], depth: usize) -> Option<OnMatch> {
    if let [(_, only)] = named {
        return Some(mem::take(only));
    }
    let shared = common_len(&named.first()?.0, &named.last()?.0);
    let splits = named.len() > MAX_LISTED_HOSTS && depth + 1 < MAX_DEPTH;
    let are_together = |a: &(String, _), b: &(String, _)| splits && common_len(&a.0, &b.0) > shared;
    let mut cases = Vec::new();
    for group in named.chunk_by_mut(are_together).rev() {
        let (first, last) = (&group[0].0, &group[group.len() - 1].0);
        let test = header_starts_with(":authority", &first[..common_len(first, last)]);
        cases.push((test, tree(group, depth + 1)?));
    }
    let (_, shortest) = cases.pop()?;
    Some(predicate::nested(predicate::list(cases, Some(shortest))))
}

fn common_len(a: &str, b: &str) -> usize {
    a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count()
}
