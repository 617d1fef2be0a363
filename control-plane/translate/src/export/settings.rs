//! A file's policies as the filters' JSON.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{anyhow, ensure};
use ipnet::IpNet;
use redan_compiler::{Exclusion, Policy};
use redan_config::text::printable;
use redan_config::{Config, FilterRuntime, TrustedProxies};
use redan_routing::Rule;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Filter, Notes};

/// The keys of a route that say who may use it.
const ACCESS_KEYS: [&str; 5] = [
    "auth_profile",
    "allow",
    "deny",
    "deny_tags",
    "internal_only",
];

/// It assumes nothing about the host, and holds no value that is the default.
pub struct Settings {
    waf: Value,
    cache: Value,
    used: Vec<Filter>,
    pub(super) is_native: bool,
    pub(super) has_scores: bool,
    /// Whether nodes with live rules should report to the control plane.
    pub(super) wants_reports: bool,
    pub(super) keeps_events: bool,
    has_block_lists: bool,
    has_challenge: bool,
    /// The networks that the file trusts to name a client.
    pub(super) proxies: Vec<IpNet>,
    /// A route that not every client may use.
    restricted_route: Option<String>,
}

impl Settings {
    /// `folder` is that of the file, from which its rule files are read again.
    pub fn new(
        config: &Config,
        folder: &Path,
        group: Option<&str>,
        notes: &mut Notes,
    ) -> anyhow::Result<Self> {
        let policies = config.policies(group)?;
        note_what_stays_behind(config, group, notes);

        let mut files = redan_config::rule_sets::RuleFolder(folder.to_owned());
        let waf = redan_compiler::portable(&policies.waf, &mut files)
            .map_err(|problem| anyhow!(printable(&problem.to_string())))?;
        let cache = &policies.cache;
        let used = Filter::ALL.into_iter().filter(|filter| match filter {
            Filter::Waf => is_used(&waf.profiles, &waf.select),
            Filter::Cache => is_used(&cache.profiles, &cache.select),
        });
        let mut routes = config.routes.iter();
        let restricted = routes.find(|r| r.gate_keys.iter().any(|key| ACCESS_KEYS.contains(key)));
        Ok(Self {
            proxies: proxies(config),
            restricted_route: restricted.map(|route| route.name.clone()),
            used: used.collect(),
            is_native: config.process.filter_runtime == FilterRuntime::Native,
            has_scores: config.fleet.reputation.is_some(),
            wants_reports: config.fleet.wants_reports(),
            keeps_events: config.fleet.events.is_some(),
            has_challenge: waf.profiles.values().any(|own| own.has_challenge()),
            has_block_lists: !config.fleet.bans.listed.is_empty(),
            waf: minimal::<Policy, redan_compiler::Profile>(&waf),
            cache: minimal::<redan_cache_core::Config, redan_cache_core::Profile>(cache),
        })
    }

    /// Gates are Envoy's own filters, which no export carries.
    pub fn refuse_gates(&self) -> anyhow::Result<()> {
        self.restricted_route.as_ref().map_or(Ok(()), |name| {
            Err(anyhow!(printable(&format!(
                "the export would leave the route `{name}` open to every client: \
                 give your proxy the same checks, then add --without-gates"
            ))))
        })
    }

    pub fn json(&self, filter: Filter) -> &Value {
        match filter {
            Filter::Waf => &self.waf,
            Filter::Cache => &self.cache,
        }
    }

    /// The filters to install. Even an idle one costs each request time. With live rules the WAF is
    /// always there, or a profile that is added later would protect nothing.
    pub(super) fn filters(&self, live: bool, notes: &mut Notes) -> anyhow::Result<Vec<Filter>> {
        let (needed, idle): (Vec<_>, Vec<_>) = (Filter::ALL.into_iter())
            .partition(|filter| self.used.contains(filter) || (live && *filter == Filter::Waf));
        ensure!(
            !needed.is_empty(),
            "no route has a `waf_profile` or a `cache_profile`, so there is nothing to export"
        );
        ensure!(
            live || !self.has_challenge,
            "a challenge needs keys that all proxies share, and no export holds a key: add --live"
        );
        if !live && (self.wants_reports || self.has_block_lists) {
            notes.add(
                "[bans], [reputation] and [rollout] reach only proxies that were exported with --live",
            );
        }
        for filter in idle {
            let name = filter.image_name();
            notes.add(&format!(
                "no route uses {name}, so it is left out; export again once one does"
            ));
        }
        Ok(needed)
    }
}

fn proxies(config: &Config) -> Vec<IpNet> {
    match (&config.fleet.reputation, &config.server.trusted_proxies) {
        // These include the server's.
        (Some(reputation), _) => reputation.proxies.as_slice().to_vec(),
        (None, TrustedProxies::Networks(networks)) => networks.clone(),
        (None, _) => Vec::new(),
    }
}

fn is_used<T>(profiles: &BTreeMap<String, T>, rules: &[Rule]) -> bool {
    profiles.contains_key("default") || rules.iter().any(|rule| rule.profile.is_some())
}

fn note_what_stays_behind(config: &Config, group: Option<&str>, notes: &mut Notes) {
    if group.is_none() && config.membership.written().next().is_some() {
        notes.add("routes that have `nodes` are not exported; choose a group with --nodes");
    }
    if !config.is_gateway() {
        return;
    }
    notes.add("[server] and [upstreams] are not exported: your proxy listens and routes");
    if config.tls.is_some() {
        notes.add("[tls] is not exported: your proxy ends TLS");
    }
    notes.add(
        "[limits], [security_headers], [compression], [access_log], [tracing], [origins], [tarpit], and the rate limits and address lists of [server] stay behind too",
    );
    for route in &config.routes {
        let name = &route.name;
        let listed = |keys: &[&str]| format!("`{}`", keys.join("`, `"));
        if !route.gate_keys.is_empty() {
            let keys = listed(&route.gate_keys);
            let warning = format!(
                "the route `{name}` loses {keys}: it is open to every client unless your proxy checks the same, before the cache"
            );
            notes.warn(&warning);
        }
        if !route.shaping_keys.is_empty() {
            let keys = listed(&route.shaping_keys);
            notes.add(&format!("not exported from the route `{name}`: {keys}"));
        }
        if route.action.is_static() {
            notes.add(&format!(
                "the files of the static route `{name}` are not exported: serve them from a backend"
            ));
        }
    }
}

fn minimal<Top, Profile>(config: &Top) -> Value
where
    Top: Default + Serialize,
    Profile: Default + Serialize,
{
    let mut json = json!(config);
    remove_equal(&mut json, &json!(Top::default()));
    for rule in children(&mut json, "select") {
        remove_equal(rule, &json!(Rule::default()));
    }
    for profile in children(&mut json, "profiles") {
        remove_equal(profile, &json!(Profile::default()));
        for exclusion in children(profile, "exclusions") {
            remove_equal(exclusion, &json!(Exclusion::default()));
        }
    }
    json
}

fn children<'a>(json: &'a mut Value, key: &str) -> Vec<&'a mut Value> {
    match json.get_mut(key) {
        Some(Value::Array(items)) => items.iter_mut().collect(),
        Some(Value::Object(members)) => members.values_mut().collect(),
        _ => Vec::new(),
    }
}

fn remove_equal(json: &mut Value, defaults: &Value) {
    if let Value::Object(members) = json {
        members.retain(|key, value| defaults.get(key) != Some(value));
        for (key, value) in members {
            remove_equal(value, &defaults[key]);
        }
    }
}
