//! The order of the HTTP filters.

use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpFilter;
use redan_config::Config;

use crate::filter::{discovered, router};
use crate::modules::{Module, Modules};
use crate::{clients, compression, gates};

/// The filters are always present, and routes switch them off. Adding one later would change the
/// listener, which drains its connections. The cache and the sites are last, so that they skip no
/// gate.
pub fn filters(config: &Config) -> Vec<HttpFilter> {
    let mut chain = clients::http_filters(config);
    chain.extend(gates::http_filters());
    chain.extend(compression::http_filters());
    let modules = Modules::of(config);
    let own = [Module::Waf, Module::Cache, Module::Site];
    chain.extend(own.map(|module| discovered(module.name(), modules.type_url(module))));
    chain.push(router());
    chain
}
