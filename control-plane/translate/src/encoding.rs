//! A repeatable encoding of the route table.
//!
//! prost writes a `HashMap` in random order, which would give equal tables different versions.
//! Concatenated protobuf messages merge, so a map can be written one entry at a time instead.

use std::collections::{BTreeMap, HashMap};
use std::mem::take;

use envoy_types::pb::envoy::config::route::v3::{
    Route, RouteConfiguration, RouteList, VirtualHost,
};
use envoy_types::pb::google::protobuf::Any;
use prost::encoding::bytes::encode as encode_field;
use prost::{Message, Name};

const VIRTUAL_HOSTS_FIELD: u32 = 2;
const ROUTES_FIELD: u32 = 3;
const LISTED_ROUTES_FIELD: u32 = 1;
const METADATA_FIELD: u32 = 4;

pub fn route_table(mut table: RouteConfiguration) -> Vec<u8> {
    let hosts = take(&mut table.virtual_hosts);
    let mut bytes = with_sorted_map(table, |table| &mut table.typed_per_filter_config);
    for host in hosts {
        encode_field(VIRTUAL_HOSTS_FIELD, &virtual_host(host), &mut bytes);
    }
    bytes
}

fn virtual_host(mut host: VirtualHost) -> Vec<u8> {
    let routes = take(&mut host.routes);
    let mut bytes = with_sorted_map(host, |host| &mut host.typed_per_filter_config);
    for entry in routes {
        encode_field(ROUTES_FIELD, &route(entry), &mut bytes);
    }
    bytes
}

/// A `RouteList`, as the action of a matcher.
pub fn route_list(routes: impl IntoIterator<Item = Route>) -> Any {
    let mut value = Vec::new();
    for entry in routes {
        encode_field(LISTED_ROUTES_FIELD, &route(entry), &mut value);
    }
    Any {
        type_url: RouteList::type_url(),
        value,
    }
}

fn route(mut route: Route) -> Vec<u8> {
    let metadata = route.metadata.take();
    let mut bytes = with_sorted_map(route, |route| &mut route.typed_per_filter_config);
    if let Some(metadata) = metadata {
        let metadata = with_sorted_map(metadata, |metadata| &mut metadata.filter_metadata);
        encode_field(METADATA_FIELD, &metadata, &mut bytes);
    }
    bytes
}

/// Encodes a message of which only the field that `map` picks is a map with several entries.
pub fn with_sorted_map<M: Message + Default, V>(
    mut message: M,
    map: fn(&mut M) -> &mut HashMap<String, V>,
) -> Vec<u8> {
    let entries = BTreeMap::from_iter(take(map(&mut message)));
    let mut bytes = message.encode_to_vec();
    for entry in entries {
        let mut only_this_entry = M::default();
        map(&mut only_this_entry).extend([entry]);
        bytes.extend(only_this_entry.encode_to_vec());
    }
    bytes
}
