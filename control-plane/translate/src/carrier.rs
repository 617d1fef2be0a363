//! The internal listener on which the native cache keeps one stream open for each worker, to make
//! its refreshes. A request to it is mirrored to it, and the cache holds the copy.

use envoy_types::pb::envoy::config::cluster::v3::Cluster;
use envoy_types::pb::envoy::config::core::v3::envoy_internal_address::AddressNameSpecifier;
use envoy_types::pb::envoy::config::core::v3::{Address, EnvoyInternalAddress, address};
use envoy_types::pb::envoy::config::endpoint::v3::{
    ClusterLoadAssignment, Endpoint, LbEndpoint, LocalityLbEndpoints, lb_endpoint::HostIdentifier,
};
use envoy_types::pb::envoy::config::listener::v3::listener::{DrainType, ListenerSpecifier};
use envoy_types::pb::envoy::config::listener::v3::{
    Filter, FilterChain, Listener, filter::ConfigType,
};
use envoy_types::pb::envoy::config::route::v3::route_action::{
    ClusterSpecifier, RequestMirrorPolicy,
};
use envoy_types::pb::envoy::config::route::v3::route_match::PathSpecifier;
use envoy_types::pb::envoy::config::route::v3::{
    DirectResponseAction, Route, RouteAction, RouteConfiguration, RouteMatch, VirtualHost,
    route::Action,
};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::{
    HttpConnectionManager, HttpFilter, http_connection_manager::RouteSpecifier, http_filter,
};
use envoy_types::util::pack_any;
use redan_config::FilterRuntime;
use redan_filter_api::carrier::{CLUSTER, FILTER_SUFFIX, PATH};

use crate::modules::Module;
use crate::proto::millis;
use crate::{Kind, Snapshot, filter, matching};

pub fn insert(snapshot: &mut Snapshot) {
    if snapshot.modules.runtime == FilterRuntime::Native {
        snapshot.insert(Kind::Cluster, CLUSTER, &cluster());
        snapshot.insert(Kind::Listener, CLUSTER, &listener(snapshot));
    }
}

fn cluster() -> Cluster {
    let listener = EnvoyInternalAddress {
        address_name_specifier: Some(AddressNameSpecifier::ServerListenerName(CLUSTER.to_owned())),
        ..Default::default()
    };
    let endpoint = Endpoint {
        address: Some(Address {
            address: Some(address::Address::EnvoyInternalAddress(listener)),
        }),
        ..Default::default()
    };
    let endpoints = LocalityLbEndpoints {
        lb_endpoints: vec![LbEndpoint {
            host_identifier: Some(HostIdentifier::Endpoint(endpoint)),
            ..Default::default()
        }],
        ..Default::default()
    };
    Cluster {
        name: CLUSTER.to_owned(),
        load_assignment: Some(ClusterLoadAssignment {
            cluster_name: CLUSTER.to_owned(),
            endpoints: vec![endpoints],
            ..Default::default()
        }),
        ..Default::default()
    }
}

fn listener(snapshot: &Snapshot) -> Listener {
    let name = [filter::CACHE, FILTER_SUFFIX].concat();
    let holder = snapshot.modules.filter(Module::Cache, &name, Vec::new());
    let holder = HttpFilter {
        name,
        config_type: holder
            .typed_config
            .map(http_filter::ConfigType::TypedConfig),
        ..Default::default()
    };
    let manager = HttpConnectionManager {
        stat_prefix: CLUSTER.to_owned(),
        stream_idle_timeout: millis(0),
        route_specifier: Some(RouteSpecifier::RouteConfig(table())),
        http_filters: vec![holder, filter::router()],
        ..Default::default()
    };
    Listener {
        name: CLUSTER.to_owned(),
        listener_specifier: Some(ListenerSpecifier::InternalListener(Default::default())),
        drain_type: DrainType::ModifyOnly.into(),
        bypass_overload_manager: true,
        filter_chains: vec![FilterChain {
            filters: vec![Filter {
                name: "envoy.filters.network.http_connection_manager".to_owned(),
                config_type: Some(ConfigType::TypedConfig(pack_any(manager))),
            }],
            ..Default::default()
        }],
        ..Default::default()
    }
}

/// Only a proxied request is mirrored, so the original comes round once more to be answered.
fn table() -> RouteConfiguration {
    let mirrored = Route {
        r#match: Some(RouteMatch {
            path_specifier: Some(PathSpecifier::Prefix(PATH.to_owned())),
            ..Default::default()
        }),
        action: Some(Action::Route(RouteAction {
            cluster_specifier: Some(ClusterSpecifier::Cluster(CLUSTER.to_owned())),
            prefix_rewrite: "/done".to_owned(),
            // The copy has this timeout too.
            timeout: millis(0),
            request_mirror_policies: vec![RequestMirrorPolicy {
                cluster: CLUSTER.to_owned(),
                ..Default::default()
            }],
            ..Default::default()
        })),
        ..Default::default()
    };
    let answered = Route {
        r#match: Some(matching::everything()),
        action: Some(Action::DirectResponse(DirectResponseAction {
            status: 204,
            ..Default::default()
        })),
        ..Default::default()
    };
    RouteConfiguration {
        virtual_hosts: vec![VirtualHost {
            name: CLUSTER.to_owned(),
            domains: vec!["*".to_owned()],
            routes: vec![mirrored, answered],
            ..Default::default()
        }],
        ..Default::default()
    }
}
