//! What a Redan filter may ask of its host, and what the host calls in it. A filter written against
//! this crate runs unchanged in Envoy's Wasm runtime, as a dynamic module and in the offline tools.
//!
//! A filter is a [`Plugin`] and an [`HttpFilter`] or a [`NetworkFilter`]. A host is a [`Runtime`]
//! and a [`Stream`]. State lives at four levels, and the host owns all of them:
//!
//! | State | One for each | Example |
//! |---|---|---|
//! | [`Plugin::Config`] | configuration | compiled rules |
//! | [`Plugin::Worker`] | worker | the first-level cache |
//! | [`Plugin`] | configuration and worker | the requests that a timer releases |
//! | [`HttpFilter`] | request | a body under inspection |
//!
//! No method of a host calls back into the filter. Whatever could, such as sending a reply or
//! resuming a stream, is returned from the callback, and the host does it afterwards.
//!
//! This crate depends on nothing and makes no host call.

#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::unreachable
)]

mod action;
mod call;
mod error;
mod filter;
mod headers;
mod memory_store;
mod metric;
mod queue;
mod runtime;
mod store;
mod stream;

pub use action::{Action, Reply, Resume, TRAP_DETAILS};
pub use call::{CallId, CallResponse, Calls, carrier};
pub use error::{Error, Result};
pub use filter::{Context, HttpFilter, NetworkFilter, Plugin, StreamId, Wakes};
pub use headers::{Headers, Pairs};
pub use memory_store::MemoryStore;
pub use metric::{Family, Metric, MetricId, Metrics};
pub use queue::{QueueId, Queues};
pub use runtime::{Level, Runtime, Thread, Work};
pub use store::{Cas, SharedStore, update};
pub use stream::{Attribute, Connection, Direction, HeaderMap, Stream, filter_state};
