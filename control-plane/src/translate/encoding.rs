//! A repeatable encoding of the route table.
//!
//! prost writes a `HashMap` in random order, which would give equal tables different versions.
//! Concatenated protobuf messages merge, so a map can be written one entry at a time instead.

use std::collections::BTreeMap;
use std::mem::take;

use envoy_types::pb::envoy::config::route::v3::{Route, RouteConfiguration, VirtualHost};
use prost::Message;
use prost::encoding::bytes::encode as encode_field;

const VIRTUAL_HOSTS_FIELD: u32 = 2;
const ROUTES_FIELD: u32 = 3;

pub fn route_table(mut table: RouteConfiguration) -> Vec<u8> {
    let hosts = take(&mut table.virtual_hosts);
    let mut bytes = table.encode_to_vec();
    for host in hosts {
        encode_field(VIRTUAL_HOSTS_FIELD, &virtual_host(host), &mut bytes);
    }
    bytes
}

fn virtual_host(mut host: VirtualHost) -> Vec<u8> {
    let routes = take(&mut host.routes);
    let mut bytes = host.encode_to_vec();
    for entry in routes {
        encode_field(ROUTES_FIELD, &route(entry), &mut bytes);
    }
    bytes
}

fn route(mut route: Route) -> Vec<u8> {
    let filters = BTreeMap::from_iter(take(&mut route.typed_per_filter_config));
    let mut bytes = route.encode_to_vec();
    for filter in filters {
        let only_this_entry = Route {
            typed_per_filter_config: [filter].into(),
            ..Default::default()
        };
        bytes.extend(only_this_entry.encode_to_vec());
    }
    bytes
}
