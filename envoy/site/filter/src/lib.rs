//! The format of static sites and the answer to a request, with no host and no I/O.

#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::unreachable
)]

mod answer;
mod bundle;
mod lookup;
mod response;
#[cfg(test)]
mod tests;

pub use answer::answer;
pub use bundle::{BundleError, File, Index, Mount, Site, Variant};
pub use lookup::INDEX_PAGE;
pub use response::{Body, Response};

/// The filter and the key in a route's metadata that name its site. Without them, it has the
/// route's name.
pub const NAME_IN_METADATA: (&str, &str) = ("redan.site", "name");
