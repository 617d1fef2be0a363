//! HTTP caching decisions and storage, with no host and no clock.

#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::unreachable
)]

mod config;

pub use config::{Config, ConfigError, Profile, Route, config_version};
