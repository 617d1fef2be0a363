//! Host calls on the implicit context, for modules that are not yet written against the filter API.

mod http;
mod metric;
mod property;
mod queue;
mod runtime;
pub mod shared;

pub use http::{
    Body, HeaderMap, Reply, answer_body, resume_request, resume_response, select_context,
};
pub use metric::Metric;
pub use property::{
    Property, memory_allowance, node_metadata, note_response_rules, route_metadata, set_property,
};
pub use queue::Queue;
pub use redan_filter_api::{Error, Headers, Pairs, Result};
pub use runtime::{
    Level, fill_random, has_env, log, log_panics, now, plugin_configuration, set_tick_period,
    vm_configuration,
};
