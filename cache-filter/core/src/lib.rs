//! HTTP caching decisions and storage, with no host and no clock.

#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::unreachable
)]

mod authentication;
mod cache;
mod config;
mod directives;
mod entry;
mod freshness;
mod hit;
mod key;
mod mesh;
mod pattern;
mod personal;
mod purge;
mod replay;
mod request;
mod response;
mod reuse;
mod status;
mod store;
mod targeted;
mod upstream;
mod variant;

pub use authentication::{forwards_certificate, shows_authentication};
pub use cache::{AnonymousFetch, Answer, Cache, Call, Decision, Fill, Forward, Handling, Wait};
#[cfg(feature = "schema")]
pub use config::schema;
pub use config::{
    Bound, BypassRules, Config, ConfigError, KeyRules, Profile, ProfileError, Purge, PurgeError,
    PurgeLog, Route, Routes, config_version,
};
pub use hit::{Hit, Repair};
pub use mesh::may_be_authenticated_in_mesh;
pub use purge::{PurgeRefusal, requested_purges};
use redan_http::fields;
pub use redan_http::{Field, Fields};
pub use replay::is_unaltered;
pub use request::Request;
pub use status::{Bypass, Excuse, Miss, NotStored, Reason, Source};
pub use store::{Receipt, SharedData, Signal, Usage};
pub use upstream::{
    CLIENT_HEADER, ENCODING_HEADER, LOCAL_REPLY_HEADER, PROTOCOL_HEADER, ROUTE_HEADER, Trouble,
    UPSTREAM_HEADER,
};
