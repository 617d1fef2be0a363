//! HTTP caching decisions and storage, with no host and no clock.

#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::unreachable
)]

mod cache;
mod config;
mod directives;
mod entry;
mod freshness;
mod hit;
mod key;
mod personal;
mod request;
mod response;
mod status;
mod store;
mod upstream;
mod variant;

pub use cache::{Cache, Decision, Fill, Forward, Handling};
pub use config::{
    BypassRules, Config, ConfigError, KeyRules, Profile, ProfileError, Purge, PurgeError, PurgeLog,
    Route, Routes, config_version,
};
pub use hit::{Hit, Repair};
use redan_http::fields;
pub use redan_http::{Field, Fields};
pub use request::Request;
pub use status::{Bypass, Miss, NotStored, Reason};
pub use store::{SharedData, Usage};
pub use upstream::{
    CLIENT_HEADER, ENCODING_HEADER, LOCAL_REPLY_HEADER, PROTOCOL_HEADER, ROUTE_HEADER,
    UPSTREAM_HEADER,
};
