//! The filter that serves static sites, and the format of the bundle that holds them.
//!
//! It depends on the filter API and `redan-http`, and on no host. The control plane uses it to
//! write bundles.

#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::unreachable
)]

mod answer;
mod bundle;
mod filter;
mod lookup;
mod plugin;
mod response;
#[cfg(test)]
mod tests;

pub use answer::answer;
pub use bundle::{BundleError, File, Index, Mount, Site, Variant};
pub use filter::{Filter, NAME_IN_METADATA};
pub use lookup::INDEX_PAGE;
pub use response::{Body, Response};
