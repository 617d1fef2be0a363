//! A configuration, as requests need it.

use redan_cache_core::{Config, ConfigError, Routes, config_version};
use redan_filter_api::{Level, Runtime};

pub struct Settings {
    pub config: Config,
    pub routes: Routes,
    pub order: FilterOrder,
    pub version: u64,
}

/// What tells the cache that it runs after authorization.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FilterOrder {
    /// Whoever configured the cache has also placed it.
    Configured,
    /// The variable of `requires_env`. It lasts as long as the process, and so can outlast the order.
    Marked,
    Unknown,
}

impl Settings {
    pub fn from_json(host: &impl Runtime, json: &[u8]) -> Result<Self, ConfigError> {
        let config = Config::from_json(json)?;
        let order = match &config.requires_env {
            None => FilterOrder::Configured,
            Some(name) if host.has_env(name) => FilterOrder::Marked,
            Some(name) => {
                let cause = format!(
                    "redan-cache is idle, as a hit could skip authorization: the proxy lacks \
                     {name:?}. Under Envoy Gateway, have the Gateway name the exported EnvoyProxy"
                );
                host.log(Level::Warn, &cause);
                FilterOrder::Unknown
            }
        };
        Ok(Self {
            routes: Routes::new(&config),
            config,
            order,
            version: config_version(json),
        })
    }
}
