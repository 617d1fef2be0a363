//! The filter that serves static sites.

mod compress;
mod fingerprint;
mod media;
mod packer;

use std::sync::Arc;

use envoy_types::pb::envoy::config::core::v3::{Metadata, TypedExtensionConfig};
use envoy_types::pb::google::protobuf::value::Kind;
use envoy_types::pb::google::protobuf::{Struct, Value};
use prost::Message;
use redan_config::Route;

use crate::Resource;
use crate::filter::{self, SITE};
use crate::modules::{Module, Modules};
pub use packer::Packer;

/// The filter's ECDS resource. It can be large, so snapshots share it.
#[derive(Clone)]
pub struct SiteFilter {
    pub(super) resource: Arc<Resource>,
    /// What the filter reports once it serves the bundle, if there is one.
    pub(super) version: Option<u64>,
}

impl SiteFilter {
    fn new(modules: &Modules, version: u64, bundle: Vec<u8>) -> Self {
        Self::of(&modules.filter(Module::Site, SITE, bundle), Some(version))
    }

    fn of(filter: &TypedExtensionConfig, version: Option<u64>) -> Self {
        let encoded = filter.encode_to_vec();
        let resource = Arc::new(Resource::new(SITE, encoded));
        Self { resource, version }
    }
}

impl Default for SiteFilter {
    fn default() -> Self {
        Self::of(&filter::placeholder(SITE), None)
    }
}

/// Tells the filter the name of a site, where that is not the route's own.
pub fn metadata(route: &Route) -> Option<Metadata> {
    let kind = Some(Kind::StringValue(route.site.clone()?));
    let (filter, key) = redan_site_filter::NAME_IN_METADATA;
    let fields = [(key.to_owned(), Value { kind })].into();
    let filter_metadata = [(filter.to_owned(), Struct { fields })].into();
    Some(Metadata {
        filter_metadata,
        ..Default::default()
    })
}
