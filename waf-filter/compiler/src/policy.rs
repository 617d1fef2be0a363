//! The policy as users write it: `[waf_profile.NAME]` in `redan.toml`, and the filter's JSON.

use std::collections::BTreeMap;

use redan_engine::plan::{Action, Challenge};
use redan_routing::{Bodies, Rule};
use serde::{Deserialize, Serialize};

use crate::Problem;
use crate::condition::Condition;
use crate::lenient::{one_or_many, some_text, some_whole, whole};

/// The most that `max_json_depth` can be.
pub(crate) const MAX_JSON_DEPTH: u32 = 1000;

/// Everything that one WAF filter enforces.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// For editors. The filter does not read it.
    #[serde(rename = "$schema", skip_serializing_if = "Option::is_none")]
    pub schema: Option<String>,
    /// Named profiles. The one called `default` serves requests that no route claims, and is
    /// [`Profile::default`] unless given.
    pub profiles: BTreeMap<String, Profile>,
    /// Profiles by Envoy's exact route names. They come before `select`.
    pub routes: Vec<Route>,
    /// Profiles by route name, route metadata, or host and path.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub select: Vec<Rule>,
    /// Whether the filter has `allow_on_headers_stop_iteration`, so that it can keep a request's
    /// headers from the upstream until the body has its verdict.
    pub hold_headers: bool,
    /// How much of a body Envoy can buffer, in KiB. The filter holds larger ones itself. The
    /// default is 32 or, with `hold_headers`, all that is inspected.
    #[serde(
        skip_serializing_if = "Option::is_none",
        deserialize_with = "some_whole"
    )]
    pub host_buffer_kb: Option<u32>,
    /// Body bytes that one worker holds for inspection at a time, over all requests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_buffered_mb: Option<f64>,
    /// Rule and data files by their paths, for a filter that has no disk to read them from.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, String>,
    /// More such files, compressed, as `redan export` writes them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub packed_files: Option<String>,
    /// Leaves secrets in audit records. Only for testing rules on made-up requests.
    pub unmasked_audit: bool,
    /// Whether Redan's gateway tags requests by their origin, for `GEO` and `@geoLookup`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub origin_tags: bool,
    /// Whether SecLang rules see `/a//b` as `/a/b`, as most servers do. `REQUEST_URI_RAW` and
    /// `REQUEST_LINE` stay as they were sent.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub merge_slashes: bool,
    /// The HTML that a blocked browser gets, with `{{status}}`, `{{message}}` and `{{request_id}}`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_page: Option<String>,
    /// Each profile's tenant. Only profiles of one tenant share SecLang collections.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tenants: BTreeMap<String, String>,
    /// By the enforced profile. The Kubernetes controller sets these during roll-outs.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub comparisons: BTreeMap<String, Comparison>,
}

/// A second profile that judges the same requests, and changes none of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Comparison {
    pub profile: String,
    /// It would only log.
    pub shadow: bool,
    /// Names one stage of one roll-out.
    pub token: u64,
    /// Whether the enforced profile is the newer one.
    pub enforces_new: bool,
}

impl Policy {
    pub(crate) fn from_json(json: &[u8]) -> Result<Self, Problem> {
        let json = redan_http::without_bom(json);
        if json.trim_ascii().is_empty() {
            return Ok(Self::default());
        }
        serde_json::from_slice(json).map_err(Problem::general)
    }
}

/// Gives an Envoy route its profile.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Route {
    /// The route's name in Envoy.
    pub name: String,
    pub profile: String,
    /// Log and count, but never block.
    #[serde(default)]
    pub shadow: bool,
    /// What the requests' bodies are.
    #[serde(default, skip_serializing_if = "Bodies::is_default")]
    pub bodies: Bodies,
    /// The limit for bodies, in place of the profile's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_body_mb: Option<f64>,
}

/// Gates and rules for a class of routes. Sizes are in binary units, and may be fractions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    /// Which built-in signatures run. `"balanced"` needs the shape of an injection. `"aggressive"`
    /// also blocks its vocabulary, such as any SQL statement or `<img>` tag, and does not suit free
    /// text. With `"off"`, the limits and `deny_patterns` still apply. Default: `"balanced"`.
    pub mode: Mode,
    /// The applications behind it: `"wordpress"`, `"gitea"`, `"nextcloud"`, `"grafana"`, `"webdav"`,
    /// `"s3"` or `"registry"`. Each allows its methods, its uploads and the text that authors write.
    #[serde(
        deserialize_with = "one_or_many",
        skip_serializing_if = "Vec::is_empty"
    )]
    #[cfg_attr(feature = "schema", schemars(with = "crate::lenient::OneOrMany"))]
    pub presets: Vec<String>,
    /// The status of a block. Default: 400.
    #[serde(deserialize_with = "whole")]
    pub block_status: u16,
    /// Literals that block a request wherever they appear, in any ASCII case and behind any escapes.
    pub deny_patterns: Vec<String>,
    /// The site's own private addresses, such as `"10.0.0.5:8080"`, which its pages may link to
    /// without matching `ssrf-internal-host`. The `hosts` of its routes count too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub own_hosts: Vec<String>,
    /// Each switches rules off where all of its keys match. A key that is left out matches
    /// everything.
    pub exclusions: Vec<Exclusion>,

    /// Each blocks, challenges, logs or lets off the requests that meet its conditions.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub custom_rules: Vec<CustomRule>,
    /// The difficulty of a challenge, from 8 to 26. Each bit doubles the browser's work. Default: 18.
    #[serde(
        skip_serializing_if = "Option::is_none",
        deserialize_with = "some_whole"
    )]
    pub challenge_bits: Option<u32>,
    /// How long a solved challenge counts, from 60 to 86,400. Default: 3600.
    #[serde(
        skip_serializing_if = "Option::is_none",
        deserialize_with = "some_whole"
    )]
    pub challenge_secs: Option<u32>,
    /// A file from `redan learn`. Each request then gets a score from 0 to 100 for how unusual it is,
    /// which blocks nothing unless a custom rule has `anomaly_above`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// `"4"` loads the OWASP Core Rule Set, which `redan rules install` brings.
    #[serde(
        deserialize_with = "some_text",
        skip_serializing_if = "Option::is_none"
    )]
    #[cfg_attr(
        feature = "schema",
        schemars(with = "Option<crate::lenient::OneOrMany>")
    )]
    pub crs: Option<String>,
    /// The CRS's own exclusions for an application: `"wordpress"` or `"nextcloud"`.
    #[serde(
        deserialize_with = "one_or_many",
        skip_serializing_if = "Vec::is_empty"
    )]
    #[cfg_attr(feature = "schema", schemars(with = "crate::lenient::OneOrMany"))]
    pub crs_plugins: Vec<String>,
    /// SecLang files, in order. `*` matches within one folder, in order of name.
    #[serde(deserialize_with = "one_or_many")]
    #[cfg_attr(feature = "schema", schemars(with = "crate::lenient::OneOrMany"))]
    pub rules: Vec<String>,
    /// SecLang text, one string or a list of lines, read after the files.
    #[serde(deserialize_with = "one_or_many")]
    #[cfg_attr(feature = "schema", schemars(with = "crate::lenient::OneOrMany"))]
    pub directives: Vec<String>,
    /// The CRS's level for blocking. It wins over `crs-setup.conf`.
    #[serde(
        skip_serializing_if = "Option::is_none",
        deserialize_with = "some_whole"
    )]
    pub paranoia_level: Option<u32>,
    /// The CRS's level for logging. Default: `paranoia_level`.
    #[serde(
        skip_serializing_if = "Option::is_none",
        deserialize_with = "some_whole"
    )]
    pub detection_paranoia_level: Option<u32>,
    /// The score at which the CRS blocks a request.
    #[serde(
        skip_serializing_if = "Option::is_none",
        deserialize_with = "some_whole"
    )]
    pub inbound_anomaly_threshold: Option<u32>,
    /// The score at which the CRS blocks a response.
    #[serde(
        skip_serializing_if = "Option::is_none",
        deserialize_with = "some_whole"
    )]
    pub outbound_anomaly_threshold: Option<u32>,

    /// Larger bodies get 413. For gRPC streams it applies to each message. Default: 10.
    pub max_body_mb: f64,
    /// Inspects only this much, and lets the rest pass unread, so an attacker can pad past it.
    /// Without it, a body with more than 64 MiB besides its files, or 16 MiB with SecLang rules, gets
    /// 413.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inspect_body_mb: Option<f64>,
    /// Allowed media types, with `*` as a wildcard. `"default"` stands for forms, JSON, XML, YAML,
    /// GraphQL, gRPC, text, images, audio, video, fonts, PDF, archives, office files and
    /// `application/octet-stream`. Default: every type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_types: Option<Vec<String>>,
    /// Values, objects and arrays in one body. Default: 1,000,000.
    #[serde(deserialize_with = "whole")]
    pub max_fields: u32,
    /// The nesting of JSON. That of XML ends at 256. Default: 64.
    #[serde(deserialize_with = "whole")]
    pub max_json_depth: u32,
    /// The longest JSON string. Default: no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_json_string_kb: Option<f64>,
    /// How far a compressed body may inflate, once it is past 2 MiB. `max_body_mb` applies to the
    /// result too. Default: 200.
    #[serde(deserialize_with = "whole")]
    pub max_expansion_ratio: u32,
    /// Blocks a body value whose Shannon entropy is above `entropy_threshold`. Keys, uploaded files
    /// and binary bodies are not checked. Default: `false`.
    pub entropy_check: bool,
    /// In bits per byte. Base64 has 6 at most. Default: 6.5.
    pub entropy_threshold: f64,

    /// For a body that does not parse. `"allow"` scans what can be read, logs, and passes the
    /// request. Default: `"block"`.
    pub on_malformed_body: Action,
    /// For a content coding or character set that cannot be read. `"allow"` logs and passes the
    /// request. Default: `"block"`.
    pub on_unknown_encoding: Action,
    /// For a body that arrives too slowly, or while the worker buffers too many. `"allow"` logs and
    /// passes the request. Default: `"block"`.
    pub on_overload: Action,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            mode: Mode::Balanced,
            presets: Vec::new(),
            block_status: 400,
            deny_patterns: Vec::new(),
            own_hosts: Vec::new(),
            exclusions: Vec::new(),
            custom_rules: Vec::new(),
            challenge_bits: None,
            challenge_secs: None,
            model: None,
            crs: None,
            crs_plugins: Vec::new(),
            rules: Vec::new(),
            directives: Vec::new(),
            paranoia_level: None,
            detection_paranoia_level: None,
            inbound_anomaly_threshold: None,
            outbound_anomaly_threshold: None,
            max_body_mb: 10.0,
            inspect_body_mb: None,
            content_types: None,
            max_fields: 1_000_000,
            max_json_depth: 64,
            max_json_string_kb: None,
            max_expansion_ratio: 200,
            entropy_check: false,
            entropy_threshold: 6.5,
            on_malformed_body: Action::Block,
            on_unknown_encoding: Action::Block,
            on_overload: Action::Block,
        }
    }
}

pub(crate) fn mebibytes(count: f64) -> u64 {
    (count * 1_048_576.0).round() as u64
}

impl Profile {
    pub fn has_challenge(&self) -> bool {
        (self.custom_rules.iter()).any(|rule| rule.action == CustomAction::Challenge)
    }

    /// What its rules ask for, if any does.
    pub fn challenge(&self) -> Challenge {
        Challenge {
            bits: self.challenge_bits.unwrap_or(18) as u8,
            secs: self.challenge_secs.unwrap_or(3600),
        }
    }

    pub(crate) fn has_rules(&self) -> bool {
        self.crs.is_some() || !self.rules.is_empty() || !self.directives.is_empty()
    }

    /// The most that it can inspect of one body. A VM's memory ends at 1 GiB, and with its decoded
    /// forms a body takes up to ten times its size, or forty under SecLang's transformations.
    pub(crate) fn max_inspect_mb(&self) -> f64 {
        if self.has_rules() { 16.0 } else { 64.0 }
    }

    /// How many bytes of a request body the filter holds before its verdict, if it may be that long.
    pub(crate) fn inspect_ceiling(&self) -> u64 {
        mebibytes(self.inspect_body_mb.unwrap_or(self.max_inspect_mb()))
    }

    pub(crate) fn inspect_limit(&self) -> u64 {
        self.inspect_ceiling().min(mebibytes(self.max_body_mb))
    }

    /// Each `when` and `unless`, with the keys that lead to it.
    pub fn conditions(&self) -> impl Iterator<Item = ((&str, usize, &str), &Condition)> {
        let rules = (self.custom_rules.iter().enumerate())
            .map(|(index, own)| ("custom_rules", index, [&own.when, &own.unless]));
        let exclusions = (self.exclusions.iter().enumerate())
            .map(|(index, own)| ("exclusions", index, [&own.when, &own.unless]));
        rules.chain(exclusions).flat_map(|(list, index, both)| {
            let keys = ["when", "unless"].into_iter().zip(both);
            keys.filter_map(move |(key, given)| Some(((list, index, key), given.as_ref()?)))
        })
    }
}

/// Which built-in signatures run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Off,
    Balanced,
    Aggressive,
}

/// Switches rules off where all of the given parts match. Each part is one value or a list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Exclusion {
    /// Ids, categories or SecLang tags, or `entropy`, `deny-pattern` or `nested-escapes`. `attacks` is
    /// every signature and SecLang rule.
    #[serde(deserialize_with = "one_or_many")]
    #[cfg_attr(feature = "schema", schemars(with = "crate::lenient::OneOrMany"))]
    pub rule: Vec<String>,
    /// Fields as audit records name them, such as `query:q` or `json:post.*`.
    #[serde(deserialize_with = "one_or_many")]
    #[cfg_attr(feature = "schema", schemars(with = "crate::lenient::OneOrMany"))]
    pub field: Vec<String>,
    /// Patterns as in a route, but case matters.
    #[serde(deserialize_with = "one_or_many")]
    #[cfg_attr(feature = "schema", schemars(with = "crate::lenient::OneOrMany"))]
    pub path: Vec<String>,
    /// It applies only to requests that meet this, however they are read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<Condition>,
    /// It does not apply to requests that may meet this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unless: Option<Condition>,
}

/// What to do with the requests that meet `when`, and do not meet `unless`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct CustomRule {
    /// Its id in audit records and metrics.
    pub name: String,
    /// The requests that it is for. Default: all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when: Option<Condition>,
    /// The requests that it leaves alone. Default: none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unless: Option<Condition>,
    /// `"challenge"` asks a browser for a proof of work, `"log"` writes an audit record, and `"skip"` switches `rules` off for the request.
    pub action: CustomAction,
    /// What to skip: as the `rule` of an exclusion, or the names of other custom rules.
    #[serde(
        default,
        deserialize_with = "one_or_many",
        skip_serializing_if = "Vec::is_empty"
    )]
    #[cfg_attr(feature = "schema", schemars(with = "crate::lenient::OneOrMany"))]
    pub rules: Vec<String>,
    /// The status of its block. Default: `block_status`.
    #[serde(
        default,
        deserialize_with = "some_whole",
        skip_serializing_if = "Option::is_none"
    )]
    pub status: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum CustomAction {
    Block,
    Challenge,
    Log,
    Skip,
}

impl CustomRule {
    pub(crate) fn id(&self) -> String {
        self.name.trim().to_ascii_lowercase()
    }
}
