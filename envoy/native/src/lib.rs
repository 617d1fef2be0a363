//! Redan's filters as an Envoy dynamic module.

use redan_native_host::{export_module, http, network};

export_module![
    http::<redan_waf_filter::Filter>("redan.waf"),
    http::<redan_cache_filter::Filter>("redan.cache"),
    http::<redan_site_filter::Filter>("redan.site"),
    http::<redan_client_filter::Filter>("redan.clients"),
    network::<redan_connection_filter::Filter>("redan.connections"),
];
