//! Turns long lists of routes into Envoy's matcher trees, which give the same answers.
//!
//! Envoy tries a list in order, and compiles each host's expressions anew at every change. In a
//! tree, a request meets a few dozen tests, and all hosts share the refusals.

mod hosts;
mod leaf;
mod paths;
mod refusals;

use std::mem;

use envoy_types::pb::envoy::config::route::v3::{RouteConfiguration, VirtualHost};

use self::leaf::MAX_LISTED_ROUTES;
use crate::predicate;

const MAX_SEPARATE_HOSTS: usize = 16;

/// Gets a table that is otherwise complete.
pub fn index(table: &mut RouteConfiguration) {
    let is_exact = |host: &VirtualHost| host.domains.iter().all(|domain| !domain.contains('*'));
    let (mut exact, mut others): (Vec<_>, Vec<_>) = mem::take(&mut table.virtual_hosts)
        .into_iter()
        .partition(is_exact);
    if exact.len() <= MAX_SEPARATE_HOSTS {
        others.append(&mut exact);
    }
    for host in others
        .iter_mut()
        .filter(|host| host.routes.len() > MAX_LISTED_ROUTES)
    {
        let cases = refusals::take_general(&mut host.routes);
        host.matcher = Some(predicate::list(
            cases,
            Some(paths::tree(mem::take(&mut host.routes))),
        ));
    }
    table.virtual_hosts = others.into_iter().chain(hosts::merge(exact)).collect();
}
