//! How a route is cached: `[cache_profile.NAME]`, and `profiles` in the filter's JSON.

use std::ops::RangeInclusive;
use std::time::Duration;

use redan_http::Fields;
use serde::{Deserialize, Serialize};

use super::number::{optional_whole, whole};
use crate::pattern;

/// An empty profile is a plain RFC 9111 cache.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    /// The TTL of a 200, 203, 204, 301 or 308 for which the upstream gives none. Default: 0.
    #[serde(deserialize_with = "whole")]
    pub default_ttl_secs: u32,
    /// The longest TTL, whatever the upstream says. Default: no limit.
    #[serde(deserialize_with = "optional_whole")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_ttl_secs: Option<u32>,
    /// Without any other TTL, use this share of the time since `Last-Modified`, up to a day. 0
    /// switches it off. Default: 10.
    #[serde(deserialize_with = "whole")]
    pub heuristic_percent: u32,
    /// Used where the upstream sends no `stale-while-revalidate`. Default: 0.
    #[serde(deserialize_with = "whole")]
    pub stale_while_revalidate_secs: u32,
    /// Used where the upstream sends no `stale-if-error`. Default: 0.
    #[serde(deserialize_with = "whole")]
    pub stale_if_error_secs: u32,
    /// Like `stale_if_error_secs`, but only for an upstream that gives no answer, or whose fetch
    /// outlasts `collapse_timeout_secs`. Default: 10.
    #[serde(deserialize_with = "whole")]
    pub stale_if_unreachable_secs: u32,
    /// The largest body that is stored, up to 32,768. A small `max_memory_mb`, or many workers, can lower it. Default: 8192.
    #[serde(deserialize_with = "whole")]
    pub max_object_kb: u32,
    /// How many responses one URL may have, up to 128. Default: 8.
    #[serde(deserialize_with = "whole")]
    pub max_variants: u32,
    /// How long one fetch keeps others waiting, up to 60. 0 turns request collapsing off. Default: 5.
    #[serde(deserialize_with = "whole")]
    pub collapse_timeout_secs: u32,
    /// Ignores a client's `no-cache`, `max-age`, `min-fresh` and `Pragma`. Default: `false`.
    pub ignore_client_refresh: bool,
    /// Stores errors other than 404 and 410 too, if they have a TTL. Default: `true`.
    pub store_errors: bool,
    /// A response whose `Age` is not one whole number is stale. RFC 9111 takes the first of
    /// several, and ignores an invalid one. Default: `false`.
    pub strict_age: bool,
    /// Cookies to remove from requests, such as `["_ga*"]`. Neither the cache nor the upstream sees them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub strip_cookies: Vec<String>,
    /// What the cache key has besides scheme, host and path. Each combination of headers and
    /// cookies is a variant.
    pub key: KeyRules,
    /// Requests that neither read nor fill the cache.
    pub bypass: BypassRules,
}

/// What the cache key has besides scheme, host and path.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct KeyRules {
    /// Query parameters to leave out of the key.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignore_query: Vec<String>,
    /// The only query parameters in the key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_query: Option<Vec<String>>,
    /// Sorts query parameters by name.
    pub sort_query: bool,
    /// Request headers to add to the key.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<String>,
    /// Cookies to add to the key.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cookies: Vec<String>,
}

/// Requests for which the cache is neither read nor filled.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct BypassRules {
    /// Those with one of these headers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<String>,
    /// Those with one of these cookies.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cookies: Vec<String>,
    /// Those with one of these query parameters.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub query: Vec<String>,
    /// Those for one of these paths.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
}

/// What is wrong with a profile.
#[derive(Debug, thiserror::Error)]
#[error("`{key}` {cause}")]
pub struct ProfileError {
    /// The key at fault, with a dot if it is in a table.
    pub key: &'static str,
    pub cause: String,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            default_ttl_secs: 0,
            max_ttl_secs: None,
            heuristic_percent: 10,
            stale_while_revalidate_secs: 0,
            stale_if_error_secs: 0,
            stale_if_unreachable_secs: 10,
            max_object_kb: 8 << 10,
            max_variants: 8,
            collapse_timeout_secs: 5,
            ignore_client_refresh: false,
            store_errors: true,
            strict_age: false,
            strip_cookies: Vec::new(),
            key: KeyRules::default(),
            bypass: BypassRules::default(),
        }
    }
}

impl Profile {
    /// Refuses values out of range, and names that could match nothing.
    pub fn check(&self) -> Result<(), ProfileError> {
        within("heuristic_percent", self.heuristic_percent, 0..=100)?;
        // The most that Envoy takes as the answer to a filter's own request.
        within("max_object_kb", self.max_object_kb, 1..=32 << 10)?;
        within("max_variants", self.max_variants, 1..=128)?;
        within("collapse_timeout_secs", self.collapse_timeout_secs, 0..=60)?;
        if let Some(max) = self.max_ttl_secs.filter(|&max| max < self.default_ttl_secs) {
            let cause = format!("is {max}, which is less than `default_ttl_secs`");
            return fault("max_ttl_secs", cause);
        }
        let (key, bypass) = (&self.key, &self.bypass);
        if key.keep_query.is_some() && !key.ignore_query.is_empty() {
            return fault("key.keep_query", "cannot be combined with `ignore_query`");
        }
        names("strip_cookies", &self.strip_cookies, ";=")?;
        let mut read = key.cookies.iter().chain(&bypass.cookies);
        if let Some(name) = read.find(|name| pattern::matches(&self.strip_cookies, name.as_bytes()))
        {
            let cause = format!("removes {name:?}, which `key` or `bypass` goes by");
            return fault("strip_cookies", cause);
        }
        names("key.ignore_query", &key.ignore_query, "&=;#?")?;
        names("key.keep_query", key.keep_query.iter().flatten(), "&=;#?")?;
        names("key.headers", &key.headers, ":,;=")?;
        names("key.cookies", &key.cookies, ";=")?;
        names("bypass.headers", &bypass.headers, ":,;=")?;
        names("bypass.cookies", &bypass.cookies, ";=")?;
        names("bypass.query", &bypass.query, "&=;#?")?;
        names("bypass.paths", &bypass.paths, "#?{}")?;
        match bypass.paths.iter().find(|p| !p.starts_with(['/', '*'])) {
            Some(path) => fault("bypass.paths", format!("has {path:?}, which lacks its `/`")),
            None => Ok(()),
        }
    }

    /// The request's cookies as one line, if `strip_cookies` names any of them.
    pub fn remaining_cookies(&self, request: Fields<'_>) -> Option<Vec<u8>> {
        let pairs = (request.all("cookie")).flat_map(|line| line.split(|&b| b == b';'));
        let pairs = pairs
            .map(<[u8]>::trim_ascii)
            .filter(|pair| !pair.is_empty());
        let (stripped, kept): (Vec<_>, Vec<_>) = pairs
            .partition(|pair| pattern::matches(&self.strip_cookies, pattern::before(b"=", pair)));
        (!stripped.is_empty()).then(|| kept.join(&b"; "[..]))
    }

    pub(crate) fn max_object(&self) -> usize {
        self.max_object_kb as usize * 1024
    }

    pub(crate) fn collapse_timeout(&self) -> Duration {
        Duration::from_secs(self.collapse_timeout_secs.into())
    }
}

impl KeyRules {
    pub(crate) fn touch_query(&self) -> bool {
        self.sort_query || self.keep_query.is_some() || !self.ignore_query.is_empty()
    }
}

fn fault(key: &'static str, cause: impl Into<String>) -> Result<(), ProfileError> {
    let cause = cause.into();
    Err(ProfileError { key, cause })
}

fn within(key: &'static str, value: u32, range: RangeInclusive<u32>) -> Result<(), ProfileError> {
    if range.contains(&value) {
        return Ok(());
    }
    let (low, high) = range.into_inner();
    fault(key, format!("is {value}, but must be from {low} to {high}"))
}

/// Refuses patterns that could match nothing. See [`crate::pattern::matches`].
fn names<'a>(
    key: &'static str,
    patterns: impl IntoIterator<Item = &'a String>,
    delimiters: &str,
) -> Result<(), ProfileError> {
    for pattern in patterns {
        let odd = |c: &char| !c.is_ascii_graphic() || delimiters.contains(*c);
        if pattern.is_empty() {
            return fault(key, "has an empty name");
        } else if let Some(odd) = pattern.chars().find(odd) {
            return fault(key, format!("has {pattern:?}, which cannot hold {odd:?}"));
        } else if pattern.matches('*').count() > 1 {
            return fault(key, format!("has {pattern:?}, with more than one `*`"));
        }
    }
    Ok(())
}
