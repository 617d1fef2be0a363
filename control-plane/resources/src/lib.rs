//! The Kubernetes resources `WafPolicy` and `CachePolicy`, which have the keys of a profile in
//! camel case.
//!
//! A resource's [`Spec`] and its rule files make its [`Content`], and that, merged into a
//! Gateway's baseline, gives the same profiles as `redan.toml` does. The crate talks to no cluster.

mod content;
mod crd;
pub mod ingress_nginx;
mod inheritance;
mod schema;
mod spec;

pub use content::{Content, Effective, Settings};
pub use crd::crds;
pub use spec::{PurgeRequest, Spec, TargetRef};

pub const GROUP: &str = "redan.dev";
pub const VERSION: &str = "v1alpha1";
pub const GATEWAY_GROUP: &str = "gateway.networking.k8s.io";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Waf,
    Cache,
}

impl Kind {
    pub const ALL: [Self; 2] = [Self::Waf, Self::Cache];

    pub fn name(self) -> &'static str {
        match self {
            Self::Waf => "WafPolicy",
            Self::Cache => "CachePolicy",
        }
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::Waf => "wafpolicies",
            Self::Cache => "cachepolicies",
        }
    }
}
