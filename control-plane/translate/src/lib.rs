//! From a validated configuration and the runtime state to Envoy's resources, and to exports for
//! other people's proxies.
//!
//! Equal inputs give equal bytes, since versions are hashes of them. The crate opens no socket.
//! It depends on `redan-config` and on the built modules. Each module translates one
//! feature, and [`offer`] puts them together.

mod access_log;
mod acme;
mod action;
pub mod bootstrap;
mod cache;
mod carrier;
mod client_certificate;
pub mod clients;
mod cluster;
mod compression;
mod connections;
mod early_data;
mod encoding;
pub mod events;
pub mod export;
mod feed;
mod filter;
mod forwarding;
mod gates;
mod guard;
mod internal;
pub mod latency;
mod limits;
pub mod link;
mod listener;
mod manager;
mod matching;
mod modules;
mod offer;
pub mod overload;
mod pacer;
mod predicate;
mod proto;
mod refresh;
mod refusal;
mod route;
mod route_tree;
pub mod runtime;
mod security_headers;
mod site;
mod snapshot;
mod staging;
#[cfg(test)]
mod tests;
mod tls;
mod tracing;
mod upstream_tls;

pub use cache::with_purges;
pub use clients::SCORES;
pub use feed::{Feed, Offer, Revision};
pub use filter::{CACHE, WAF};
pub use forwarding::forged_by_clients;
pub use gates::bans::{self, FILTERS as BAN_FILTERS};
pub use gates::global_rate;
pub use listener::on_spare_ports;
pub use modules::{Library, Modules};
pub use offer::{filter_feeds, offer, route_table};
pub use runtime::RuntimeState;
pub use site::{Packer, SiteFilter};
pub use snapshot::{
    Canary, Digest, Kind, PolicyVersions, Resource, Snapshot, abbreviate, version_of,
};
pub use staging::{StagedCanary, StagedWaf, Staging};
