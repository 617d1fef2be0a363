//! The cache filter's configuration.

mod number;
mod profile;
mod purge;

use std::collections::{BTreeMap, BTreeSet};

use redan_routing::{Rule, RuleError, Table};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use self::number::whole;
pub use self::profile::{BypassRules, KeyRules, Profile, ProfileError};
pub(crate) use self::purge::split_url;
pub use self::purge::{Purge, PurgeError, PurgeLog};

const MAX_MEMORY_MB: u32 = 65_536;

/// What the filter is sent, as JSON.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// For editors. The filter does not read it.
    #[serde(rename = "$schema", skip_serializing_if = "Option::is_none")]
    pub schema: Option<String>,
    /// One budget, in MiB, for the shared store and all workers' copies.
    #[serde(deserialize_with = "whole")]
    pub max_memory_mb: u32,
    pub profiles: BTreeMap<String, Profile>,
    /// Profiles by Envoy's exact route names. They come before `select`.
    pub routes: Vec<Route>,
    /// Profiles by route name, route metadata, or host and path.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub select: Vec<Rule>,
    /// Marks each response with its profile, so that a purge can be confined to one.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub separate_profiles: bool,
    /// A cluster that leads back through Envoy's routes. The cache refreshes responses through it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refresh_cluster: Option<String>,
    /// Without that cluster, a stored response may replace the origin's 304 although it then skips
    /// the filters before the cache, provided that they once passed it unchanged.
    pub direct_replies: bool,
    /// Ask Envoy whether one of its filters, or a client certificate, has authenticated a request.
    /// Without this, only headers tell.
    #[serde(skip_serializing_if = "Clone::clone")]
    pub detect_authentication: bool,
    /// The cache is idle unless its VM has this environment variable. Set it together with whatever
    /// puts the cache after authorization.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requires_env: Option<String>,
    /// The SHA-256, in hexadecimal, of the token that a `PURGE` request must bear.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub purge_token_sha256: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub purges: Option<PurgeLog>,
}

/// Binds one of Envoy's route names to a profile.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Route {
    pub name: String,
    pub profile: String,
    /// Only responses from this upstream are stored and served.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upstream: Option<String>,
    /// The route edits `Cache-Control`, `Expires`, `Vary` or `Set-Cookie`. No response to a request
    /// that may identify a user is stored then.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub edits_caching: bool,
}

/// Why a configuration was refused.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("max_memory_mb is {0}, but must be from 1 to {MAX_MEMORY_MB}")]
    Budget(u32),
    #[error("route {route:?} names the profile {profile:?}, which is not defined")]
    UnknownProfile { route: String, profile: String },
    #[error("route {0:?} is listed twice")]
    DuplicateRoute(String),
    #[error("select[{}]: {}", .0.index, .0.cause)]
    Select(RuleError),
    #[error("in the profile {name:?}, {error}")]
    Profile { name: String, error: ProfileError },
    #[error(transparent)]
    Purge(#[from] PurgeError),
    #[error("purge_token_sha256 must be 64 hexadecimal digits, as `sha256sum` prints them")]
    PurgeToken,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            schema: None,
            max_memory_mb: 256,
            profiles: BTreeMap::new(),
            routes: Vec::new(),
            select: Vec::new(),
            separate_profiles: false,
            refresh_cluster: None,
            direct_replies: true,
            detect_authentication: true,
            requires_env: None,
            purge_token_sha256: None,
            purges: None,
        }
    }
}

impl Config {
    /// Parses and checks a configuration, as the filter does. Blank input gives the defaults.
    pub fn from_json(json: &[u8]) -> Result<Self, ConfigError> {
        let json = redan_http::without_bom(json);
        if json.trim_ascii().is_empty() {
            return Ok(Self::default());
        }
        let config: Self = serde_json::from_slice(json)?;
        config.check()?;
        Ok(config)
    }

    /// The bytes to send to the filter. Equal configurations give equal bytes.
    pub fn to_json(&self) -> Vec<u8> {
        // Serialising fails only on map keys that are not strings, and there are none.
        serde_json::to_vec(self).unwrap_or_default()
    }

    /// What [`Self::from_json`] checks beyond the syntax.
    pub fn check(&self) -> Result<(), ConfigError> {
        if !(1..=MAX_MEMORY_MB).contains(&self.max_memory_mb) {
            return Err(ConfigError::Budget(self.max_memory_mb));
        }
        for (name, profile) in &self.profiles {
            let name = name.clone();
            (profile.check()).map_err(|error| ConfigError::Profile { name, error })?;
        }
        let is_hash = |hex: &String| hex.len() == 64 && hex.bytes().all(|b| b.is_ascii_hexdigit());
        if !self.purge_token_sha256.iter().all(is_hash) {
            return Err(ConfigError::PurgeToken);
        }
        for purge in self.purges.iter().flat_map(|log| &log.entries) {
            match purge {
                Purge::Within { purge, .. } if self.separate_profiles => purge.check()?,
                _ => purge.check()?,
            }
        }
        self.select_table().map_err(ConfigError::Select)?;
        let mut seen = BTreeSet::new();
        for route in &self.routes {
            if !self.profiles.contains_key(&route.profile) {
                return Err(ConfigError::UnknownProfile {
                    route: route.name.clone(),
                    profile: route.profile.clone(),
                });
            }
            if !seen.insert(&route.name) {
                return Err(ConfigError::DuplicateRoute(route.name.clone()));
            }
        }
        Ok(())
    }

    pub(crate) fn profile_index(&self, name: &str) -> Option<usize> {
        self.profiles.keys().position(|known| known == name)
    }

    /// Compiles `select` to places in `profiles`.
    pub(crate) fn select_table(&self) -> Result<Table<Option<usize>>, RuleError> {
        Table::new(&self.select, |rule: &Rule| match &rule.profile {
            _ if rule.shadow => Err("`shadow` is for the WAF".to_owned()),
            _ if rule.has_body_settings() => {
                Err("`bodies` and `max_body_mb` are for the WAF".to_owned())
            }
            Some(name) => (self.profile_index(name).map(Some))
                .ok_or_else(|| format!("the profile {name:?} is not defined")),
            None => Ok(None),
        })
    }
}

/// The JSON Schema of the filter's configuration.
#[cfg(feature = "schema")]
pub fn schema() -> serde_json::Value {
    let mut schema = schemars::schema_for!(Config);
    schema.insert("title".into(), "Redan's cache filter".into());
    schema.into()
}

/// 48 bits of the hash of the bytes that the filter was sent. It reports them in
/// `redan_cache_policy_version`.
pub fn config_version(json: &[u8]) -> u64 {
    let hash = Sha256::digest(json);
    hash.iter().take(6).fold(0, |n, &b| n << 8 | u64::from(b))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blank_input_gives_the_defaults() {
        for json in ["", " \r\n", "{}", "\u{feff}{}"] {
            let config = Config::from_json(json.as_bytes()).unwrap();
            assert_eq!(config, Config::default());
        }
    }

    #[test]
    fn numbers_may_be_doubles_and_survive_a_round_trip() {
        let json = br#"{"max_memory_mb": 64.0, "profiles": {"p": {"default_ttl_secs": 3.6e3}},
            "routes": [{"name": "r", "profile": "p"}]}"#;
        let config = Config::from_json(json).unwrap();
        assert_eq!(config.max_memory_mb, 64);
        assert_eq!(config.profiles["p"].default_ttl_secs, 3600);
        assert_eq!(Config::from_json(&config.to_json()).unwrap(), config);
    }

    #[test]
    fn faults_are_named() {
        let route = r#"{"name": "r", "profile": "p"}"#;
        let twice = format!(r#"{{"profiles": {{"p": {{}}}}, "routes": [{route}, {route}]}}"#);
        for (json, cause) in [
            (r#"{"max_memory": 1}"#, "unknown field `max_memory`"),
            (r#"{"profiles": {"p": {"ttl": 1}}}"#, "unknown field `ttl`"),
            (r#"{"max_memory_mb": 1.5}"#, "1.5 is not a whole number"),
            (r#"{"max_memory_mb": -1}"#, "-1 is not a whole number"),
            (r#"{"max_memory_mb": 0}"#, "must be from 1 to"),
            (&format!(r#"{{"routes": [{route}]}}"#), "is not defined"),
            (&twice, "listed twice"),
        ] {
            let error = Config::from_json(json.as_bytes()).unwrap_err().to_string();
            assert!(error.contains(cause), "{json}: {error}");
        }
    }

    #[test]
    fn the_version_is_the_first_48_bits_of_sha_256() {
        assert_eq!(config_version(b"abc"), 0xba78_16bf_8f01);
    }
}
