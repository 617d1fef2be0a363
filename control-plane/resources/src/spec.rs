//! A resource's `spec`: the keys of a profile, and those that only a resource has.

use std::sync::LazyLock;

use redan_cache_core::Purge;
use redan_config::fleet::Rollout;
use schemars::{JsonSchema, schema_for};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::Kind;
use crate::schema::{Keys, structural, with_own_keys};

/// A proxy keeps one list of purges for all policies, and one team must not fill it.
const MAX_PURGES: usize = 100;
const MAX_PURGE_BYTES: usize = 16 << 10;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TargetRef {
    /// `gateway.networking.k8s.io`, or `apps` for a workload.
    pub group: String,
    #[schemars(extend("enum" = ["Gateway", "HTTPRoute", "GRPCRoute", "Deployment", "StatefulSet", "DaemonSet"]))]
    pub kind: String,
    /// In the policy's own namespace.
    #[schemars(length(max = 253))]
    pub name: String,
    /// The name of one of a route's rules.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub section_name: Option<String>,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "it only describes the keys")]
struct Common {
    /// What the policy is for. Of two policies for one target, the older counts.
    #[schemars(length(min = 1, max = 16))]
    target_refs: Vec<TargetRef>,
    /// `false` switches the filter off for the targets. Default: `true`.
    enabled: Option<bool>,
    /// In a Gateway's policy: the keys with which its routes' policies may loosen it, or `"*"` for
    /// all. `rules` stands for all SecLang. Default: none.
    may_loosen: Option<Vec<String>>,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "it only describes the keys")]
struct OfWaf {
    /// Logs and counts, but never blocks. Default: `false`.
    shadow: Option<bool>,
    /// ConfigMaps in the policy's namespace, whose keys are rule and data files. Without `rules`,
    /// those that end in `.conf` are loaded.
    #[schemars(length(max = 16))]
    config_map_refs: Option<Vec<ConfigMapRef>>,
    /// Tries each change on a few proxies first, and rolls it back if it does harm.
    rollout: Option<redan_config::schema::fleet::Rollout>,
}

#[derive(Deserialize, JsonSchema)]
struct ConfigMapRef {
    name: String,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "it only describes the keys")]
struct OfCache {
    /// In a Gateway's or a workload's policy: each proxy's budget for all responses. Default: 256.
    #[schemars(range(min = 1, max = 65_536))]
    max_memory_mb: Option<u32>,
    /// Removes responses of this policy's targets, each time that this changes.
    purge: Option<PurgeRequest>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PurgeRequest {
    /// Any text, such as a release. Change it to repeat a purge.
    id: String,
    /// A URL stands for both schemes, and a path for every host.
    urls: Vec<String>,
    /// Everything that starts with one of these.
    prefixes: Vec<String>,
    /// The responses with one of these in `Surrogate-Key` or `Cache-Tag`.
    tags: Vec<String>,
    all: bool,
}

impl PurgeRequest {
    pub fn purges(&self) -> Vec<Purge> {
        let each = |texts: &[String], make: fn(String) -> Purge| {
            Vec::from_iter(texts.iter().map(|text| make(text.trim().to_owned())))
        };
        let all = Vec::from_iter(self.all.then_some(Purge::All));
        let (urls, tags) = (each(&self.urls, Purge::Url), each(&self.tags, Purge::Tag));
        [urls, each(&self.prefixes, Purge::Prefix), tags, all].concat()
    }

    fn check(&self) -> Result<(), String> {
        let purges = self.purges();
        let bytes: usize = purges.iter().map(Purge::size).sum();
        if purges.is_empty() {
            return Err("purge: give `urls`, `prefixes`, `tags` or `all`".to_owned());
        } else if purges.len() > MAX_PURGES || bytes > MAX_PURGE_BYTES {
            let kib = MAX_PURGE_BYTES >> 10;
            return Err(format!(
                "purge: at most {MAX_PURGES} entries of {kib} KiB in all; use prefixes or tags"
            ));
        }
        (purges.iter().try_for_each(Purge::check)).map_err(|error| format!("purge: {error}"))
    }
}

/// All but `targetRefs`, which count even if the rest is invalid.
#[derive(Clone)]
pub struct Spec {
    /// With the keys of `redan.toml`.
    pub(crate) settings: Map<String, Value>,
    pub(crate) may_loosen: Vec<String>,
    pub config_maps: Vec<String>,
    pub rollout: Option<Rollout>,
    pub purge: Option<PurgeRequest>,
}

impl Spec {
    pub fn parse(kind: Kind, spec: &Value) -> Result<Self, String> {
        let Value::Object(mut settings) = with_own_keys(spec, kind.schema()) else {
            return Err("the policy has no `spec`".to_owned());
        };
        settings.remove("target_refs");
        let config_maps: Option<Vec<ConfigMapRef>> = take(&mut settings, "config_map_refs")?;
        let rollout = take(&mut settings, "rollout")?.map(|written| {
            Rollout::validate(&written)
                .map_err(|fault| format!("rollout: {}", kind.respell(&fault.message)))
        });
        let purge: Option<PurgeRequest> = take(&mut settings, "purge")?;
        purge.iter().try_for_each(PurgeRequest::check)?;
        Ok(Self {
            may_loosen: take(&mut settings, "may_loosen")?.unwrap_or_default(),
            config_maps: Vec::from_iter(config_maps.into_iter().flatten().map(|own| own.name)),
            rollout: rollout.transpose()?,
            purge,
            settings,
        })
    }

    /// A key that means nothing in a route's policy, if it has one.
    pub fn gateway_key(&self) -> Option<&'static str> {
        let memory = self.settings.contains_key("max_memory_mb");
        (memory.then_some("maxMemoryMb")).or((!self.may_loosen.is_empty()).then_some("mayLoosen"))
    }
}

pub(crate) fn take<T: DeserializeOwned>(
    settings: &mut Map<String, Value>,
    key: &str,
) -> Result<Option<T>, String> {
    let value = settings.remove(key).map(serde_json::from_value).transpose();
    value.map_err(|error| format!("{}: {error}", crate::schema::camel_case(key)))
}

impl Kind {
    /// Of `spec`.
    pub(crate) fn schema(self) -> &'static Value {
        static SCHEMAS: LazyLock<[Value; 2]> = LazyLock::new(|| Kind::ALL.map(build_schema));
        &SCHEMAS[self as usize]
    }

    /// A message about a profile, with the keys as a resource spells them.
    pub(crate) fn respell(self, message: &str) -> String {
        static KEYS: LazyLock<[Keys; 2]> =
            LazyLock::new(|| Kind::ALL.map(|kind| Keys::of(kind.schema())));
        KEYS[self as usize].respell(message)
    }
}

fn build_schema(kind: Kind) -> Value {
    let [profile, own] = match kind {
        Kind::Waf => [schema_for!(redan_compiler::Profile), schema_for!(OfWaf)],
        Kind::Cache => [schema_for!(redan_cache_core::Profile), schema_for!(OfCache)],
    };
    let mut properties = Map::new();
    for part in [profile, own, schema_for!(Common)] {
        let mut part = structural(part.as_value());
        properties.append(
            part["properties"]
                .as_object_mut()
                .unwrap_or(&mut Map::new()),
        );
    }
    let others = [
        "targetRefs",
        "mayLoosen",
        "rollout",
        "purge",
        "maxMemoryMb",
        "directives",
        "configMapRefs",
    ];
    let keys = properties
        .keys()
        .filter(|key| !others.contains(&key.as_str()));
    let keys = json!(Vec::from_iter(keys.map(String::as_str).chain(["*"])));
    properties["mayLoosen"]["items"]["enum"] = keys;
    if let Some(rollout) = properties.get_mut("rollout") {
        // No command advances one.
        rollout["properties"]
            .as_object_mut()
            .map(|keys| keys.remove("manual"));
    }
    json!({"type": "object", "required": ["targetRefs"], "properties": properties})
}
