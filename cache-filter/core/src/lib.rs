//! A shared HTTP cache by RFC 9111: what may be stored and served, and the store that holds it.
//!
//! Start at [`Cache::on_request`], whose [`Decision`] says what to call next. `redan-cache-filter`
//! does that for Envoy's streams, and the control plane uses [`Config`] to write what it is sent.
//!
//! This crate does no I/O and has no clock: the time and the shared store are arguments. Of Redan's
//! crates it may depend on `redan-http`, `redan-routing` and `redan-filter-api`, never on a host.

#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::unreachable
)]

mod admission;
mod allowance;
mod authentication;
mod cache;
mod config;
mod credentials;
mod directives;
mod entry;
mod freshness;
mod header_names;
mod hit;
mod key;
mod pattern;
mod purge;
mod request;
mod reuse;
mod routes;
mod status;
mod store;
mod stored_headers;
mod upstream;
mod variant;

pub use allowance::{Allowance, Reservation};
pub use authentication::{
    forwards_certificate, may_be_authenticated_in_mesh, shows_authentication,
};
pub use cache::{AnonymousFetch, Cache, Call, Decision, Fill, Forward, ResponseAction, Wait};
#[cfg(feature = "schema")]
pub use config::schema;
pub use config::{
    BypassRules, Config, ConfigError, KeyRules, Profile, ProfileError, Purge, PurgeError, PurgeLog,
    Route, config_version,
};
pub use entry::Entry;
pub use hit::{Hit, Repair};
pub use purge::{PurgeRefusal, requested_purges};
pub use redan_http::Fields;
pub use request::Request;
pub use routes::{Binding, Routes};
pub use status::{Bypass, CacheStatus, ForwardReason, Miss, NotStored, StaleReason};
pub use store::{
    Activity, BodyId, EntryId, EntryStore, LockRelease, SerializedEntries, SharedEntries, Slot,
};
pub use stored_headers::is_unaltered;
pub use upstream::{
    CLIENT_HEADER, ENCODING_HEADER, LOCAL_REPLY_HEADER, PROTOCOL_HEADER, ROUTE_HEADER,
    UPSTREAM_HEADER, UpstreamFailure,
};
