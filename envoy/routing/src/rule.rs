//! One entry of `select` in a filter's JSON.

use serde::{Deserialize, Serialize};

use crate::Mesh;

/// Gives some requests a profile. It has `route`, or `metadata`, or `hosts` and `path`, and rules
/// take precedence in that order. `hosts` can also narrow an exact `route`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    /// The route's name in Envoy. With a final `*`, its beginning; the longest wins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<String>,
    /// Set by the controller. One rule with it changes the names that all rules go by.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(skip))]
    pub mesh: Option<Mesh>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Metadata>,
    /// Names such as `example.com` or `*.example.com`. Without any, every host.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<String>,
    /// A pattern such as `/users/{id}` or `/api/{*rest}`. Without one, every path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<String>,
    /// For the WAF: log and count, but never block.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub shadow: bool,
    /// For the WAF: what the requests' bodies are.
    #[serde(skip_serializing_if = "Bodies::is_default")]
    pub bodies: Bodies,
    /// For the WAF: the limit for bodies, in place of the profile's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_body_mb: Option<f64>,
    /// In place of a profile: the filter leaves these requests alone.
    // YAML 1.1, which kubectl reads, would turn a key `off` into `false`.
    #[serde(rename = "skip", skip_serializing_if = "std::ops::Not::not")]
    pub off: bool,
}

/// What a route's request bodies are: `"data"` is parsed by its type, and `"files"` are not parsed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Bodies {
    #[default]
    Data,
    Files,
}

impl Bodies {
    pub fn is_default(&self) -> bool {
        *self == Self::Data
    }
}

/// A string in the route's `metadata.filter_metadata`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Metadata {
    pub filter: String,
    pub key: String,
    pub value: String,
}

/// What is wrong with a rule.
#[derive(Debug, PartialEq, Eq)]
pub struct RuleError {
    /// Its place in the list.
    pub index: usize,
    pub cause: String,
}

impl Rule {
    pub fn has_body_settings(&self) -> bool {
        !self.bodies.is_default() || self.max_body_mb.is_some()
    }

    pub(crate) fn check(&self) -> Result<(), &'static str> {
        let is_exact = self.route.as_ref().is_some_and(|name| !name.ends_with('*'));
        let by_url = !(self.hosts.is_empty() || is_exact) || self.path.is_some();
        let ways = [self.route.is_some(), self.metadata.is_some(), by_url];
        let stem = (self.route.as_deref()).map(|name| name.strip_suffix('*').unwrap_or(name));
        let mut names = self.metadata.iter().flat_map(|m| [&m.filter, &m.key]);
        Err(if ways.into_iter().filter(|&way| way).count() != 1 {
            "it needs exactly one of `route`, `metadata`, or `hosts` and `path`"
        } else if self.profile.is_some() == self.off {
            "it needs either a `profile` or `\"skip\": true`"
        } else if self.shadow && self.off {
            "`shadow` needs a `profile`"
        } else if self.has_body_settings() && self.off {
            "`bodies` and `max_body_mb` need a `profile`"
        } else if stem.is_some_and(|stem| stem.contains('*')) {
            "`*` can only end a `route`; list a name that holds one under `routes`"
        } else if names.any(|name| name.is_empty() || name.contains('\0')) {
            "`metadata` needs the names of a `filter` and a `key`"
        } else {
            return Ok(());
        })
    }
}
