//! All that a file says about requests, in a form that threads share.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::anyhow;
use clap::Args;
use redan_cache_core::{Bypass, Fields};
use redan_compiler::{Action, Catalogue, CustomAction, Policy, Profile, RuleSource, presets};
use redan_config::action::Handler;
use redan_config::rule_sets::RuleFolder;
use redan_config::text::printable;
use redan_config::{Config, HostPattern, Inherited, Inputs, Role, Route, RuleCompiler};
use redan_engine::Gate;
use redan_filter_api::filter_state;
use redan_memory_host::Environment;
use redan_routing::{Choice, Facts, Rule};

use super::Evaluation;
use super::normalize::{Listener, NormalizedRequest};
use super::table::{self, Table};
use crate::recording::Request;

/// What a recording may not say.
#[derive(Args, Clone, Default)]
pub struct Scope {
    /// The host of requests that name none [default: the first in the file's routes, or localhost]
    #[arg(long)]
    host: Option<String>,
    /// In a file without listeners, take the policies of this [nodes.GROUP]
    #[arg(long, value_name = "GROUP")]
    nodes: Option<String>,
    /// In a file without listeners, Envoy's name for the route of requests that name none
    #[arg(long, value_name = "NAME")]
    envoy_route: Option<String>,
    /// In a file without listeners, a text in the metadata of Envoy's route
    #[arg(long, value_name = "FILTER.KEY=VALUE")]
    metadata: Vec<String>,
}

impl Scope {
    pub fn of_group(nodes: Option<String>) -> Self {
        Self {
            nodes,
            ..Self::default()
        }
    }
}

pub struct GatewayModel {
    pub config: Config,
    pub path: PathBuf,
    /// Whether its profiles are WafPolicies.
    pub is_cluster: bool,
    /// For requests that name none.
    pub host: String,
    pub(super) bundle: Vec<u8>,
    catalogue: Catalogue,
    profiles: BTreeMap<String, Profile>,
    routing: Routing,
    /// None without any profile, where the filter alone would cache everything.
    cache: Option<redan_cache_core::Routes>,
    scope: Scope,
}

enum Routing {
    Gateway {
        listener: Listener,
        table: Table,
        /// Places in `Config::routes`.
        by_name: BTreeMap<String, usize>,
    },
    /// Someone else's Envoy routes, and the filter chooses by these rules.
    Foreign {
        rules: redan_routing::Table<usize>,
        names: Vec<String>,
        /// The same with the routes that leave the WAF's profile to another.
        all: Option<Box<Self>>,
    },
}

impl GatewayModel {
    pub fn load(path: &Path, scope: &Scope) -> anyhow::Result<Self> {
        let (mut inputs, mut compiler) = (Inputs::default(), RuleCompiler::default());
        let config = Config::load_for(Role::Inspect, path, &mut inputs, &mut compiler)?;
        let policy = config.policies(scope.nodes.as_deref())?.waf.clone();
        Self::new(config, policy, path, scope)
    }

    /// For WafPolicies, as the Kubernetes controller gives them.
    pub fn of_cluster(policy: Policy, scope: &Scope) -> anyhow::Result<Self> {
        let mut model = Self::new(Config::blank()?, policy, Path::new("the cluster"), scope)?;
        (model.cache, model.is_cluster) = (None, true);
        Ok(model)
    }

    fn new(config: Config, mut policy: Policy, path: &Path, scope: &Scope) -> anyhow::Result<Self> {
        let policies = config.policies(scope.nodes.as_deref())?;
        // As the control plane serves it.
        policy.hold_headers = true;
        policy.host_buffer_kb = (!config.is_gateway()).then_some(32);
        policy.merge_slashes = config.is_gateway();
        policy.origin_tags = config.fleet.origins.is_some();
        let mut files = RuleFolder(path.with_file_name(""));
        let (compiled, catalogue) = redan_compiler::compile_with_catalogue(&policy, &mut files)
            .map_err(|problem| anyhow!(printable(&format!("{}: {problem}", path.display()))))?;
        let (routing, cache) = match config.is_gateway() {
            true => (Routing::gateway(&config, scope)?, &config.cache),
            false => {
                // The cache's rules have every route.
                let all = Routing::foreign(&policies.cache.select, None)?;
                let all = (!config.routes.is_empty()).then(|| all.into());
                (Routing::foreign(&policy.select, all)?, &policies.cache)
            }
        };
        let mut hosts = config.routes.iter().flat_map(|route| &route.hosts);
        let named = hosts.find(|host| matches!(host, HostPattern::Exact(_)));
        Ok(Self {
            host: (scope.host.clone().or(named.map(ToString::to_string)))
                .unwrap_or("localhost".into()),
            path: path.to_owned(),
            is_cluster: false,
            bundle: compiled.bundle,
            catalogue,
            profiles: policy.profiles,
            routing,
            cache: (!cache.profiles.is_empty()).then(|| redan_cache_core::Routes::new(cache)),
            scope: scope.clone(),
            config,
        })
    }

    pub fn has_profile(&self, profile: &str) -> bool {
        self.catalogue.contains_key(profile)
    }

    pub fn presets(&self, profile: &str) -> Vec<String> {
        let presets = self.profiles.get(profile).into_iter().flat_map(presets::of);
        presets.map(|preset| preset.name.clone()).collect()
    }

    pub(super) fn custom_action(&self, profile: &str, rule: &str) -> Option<CustomAction> {
        let mut rules = self.profiles.get(profile)?.custom_rules.iter();
        Some(
            rules
                .find(|own| own.name.trim().eq_ignore_ascii_case(rule))?
                .action,
        )
    }

    pub(super) fn blocks_on(&self, profile: &str, gate: Gate) -> bool {
        let action = self.profiles.get(profile).map(|own| match gate {
            Gate::BodyMalformed => own.on_malformed_body,
            Gate::BodyEncoding | Gate::ResponseEncoding => own.on_unknown_encoding,
            Gate::Overload | Gate::SlowBody => own.on_overload,
            _ => Action::Block,
        });
        action != Some(Action::Allow)
    }

    /// Gates are code, and have none.
    pub fn source(&self, profile: &str, rule: &str) -> Option<&RuleSource> {
        self.catalogue.get(profile)?.get(rule)
    }

    pub fn keeps_score(&self, profile: &str, rule: &str) -> bool {
        self.source(profile, rule)
            .is_some_and(|source| source.keeps_score)
    }

    /// A gateway's route.
    pub fn named(&self, name: &str) -> Option<&Route> {
        match &self.routing {
            Routing::Gateway { by_name, .. } => self.config.routes.get(*by_name.get(name)?),
            Routing::Foreign { .. } => None,
        }
    }

    pub fn tags_of(&self, client: IpAddr) -> &str {
        (self.config.fleet.origins.as_ref()).map_or("", |origins| origins.table.tags(client))
    }

    /// Whether the lists of addresses keep this client from a gateway's route.
    pub fn is_barred(&self, route: &str, client: IpAddr) -> bool {
        let gates = &self.config.gates;
        gates.routes.get(route).is_some_and(|own| {
            let is_internal = gates
                .internal_networks
                .iter()
                .any(|net| net.contains(&client));
            let tags = self.tags_of(client);
            self.config.fleet.bans.lists(client)
                || !gates.addresses.admit(client, tags)
                || !own.addresses.admit(client, tags)
                || (own.internal_only && !is_internal)
        })
    }

    pub(super) fn receive(&self, request: &Request) -> NormalizedRequest {
        let listener = match &self.routing {
            Routing::Gateway { listener, .. } => Some(listener),
            Routing::Foreign { .. } => None,
        };
        NormalizedRequest::new(request, &self.host, listener)
    }

    /// The route's name, or a status and its reason.
    pub(super) fn route(
        &self,
        normalized: &NormalizedRequest,
        request: &Request,
    ) -> Result<Option<&str>, (u16, &str)> {
        if !normalized.is_valid {
            return Err((400, "malformed target"));
        }
        match &self.routing {
            Routing::Foreign { .. } => self.with_facts(normalized, request, None, |facts| {
                Ok(self.routing.selected(facts))
            }),
            Routing::Gateway { table, .. } => {
                let limits = &self.config.edge.limits;
                let bytes: usize = request
                    .headers
                    .iter()
                    .map(|(name, value)| name.len() + value.len())
                    .sum();
                // The host is a header too.
                if request.headers.len() >= limits.headers as usize
                    || bytes + request.target.len() > (limits.headers_kb as usize) << 10
                {
                    return Err((431, "headers too large"));
                }
                let entry = table.find(normalized).ok_or((404, "no route"))?;
                let route = match (self.named(&entry.name), entry.answer) {
                    (Some(route), None) => route,
                    (Some(route), _) if matches!(route.action.handler, Handler::Fixed { .. }) => {
                        route
                    }
                    // The one refusal that bears its route's name.
                    (Some(_), Some(status)) => return Err((status, "ambiguous path")),
                    (None, status) => return Err((status.unwrap_or(404), &entry.name)),
                };
                Ok(Some(&route.name))
            }
        }
    }

    /// A gateway disables the filter on a route without a profile. Elsewhere the filter decides.
    pub(super) fn has_waf(&self, route: Option<&str>) -> bool {
        let own = route.and_then(|name| self.named(name));
        own.is_none_or(|route| route.waf.is_some())
    }

    /// What Envoy would tell a filter of a request that takes `route`.
    pub(super) fn environment(&self, request: &Request, route: Option<&str>) -> Environment {
        let route = self.envoy_route(request, route.filter(|_| self.config.is_gateway()));
        let client = request.client_or_stranger();
        let tags = (
            filter_state::ORIGIN_TAGS.into(),
            self.tags_of(client).into(),
        );
        // In reverse, so that the first of two values stays.
        let metadata = self.scope.metadata.iter().rev();
        let metadata = metadata.filter_map(|text| text.split_once('='));
        Environment {
            now: Duration::from_secs(request.time.unwrap_or_default().max(0) as u64),
            route_metadata: metadata
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            filter_state: [tags].into(),
            ..Environment::new(client, request.protocol, route)
        }
    }

    fn envoy_route<'a>(&'a self, request: &'a Request, known: Option<&'a str>) -> &'a str {
        let given = (request.envoy_route.as_deref()).or(self.scope.envoy_route.as_deref());
        known.or(given).unwrap_or_default()
    }

    /// The route that the request takes, with what that inherits.
    pub fn inherited(
        &self,
        evaluation: &Evaluation<'_>,
        request: &Request,
    ) -> (Option<String>, Vec<Inherited>) {
        let Routing::Foreign { all: Some(all), .. } = &self.routing else {
            let entries = self.config.inherited.iter();
            let own = entries.filter(|entry| Some(entry.route.as_str()) == evaluation.route);
            return (evaluation.route.map(str::to_owned), own.cloned().collect());
        };
        let taken = self.with_facts(&evaluation.normalized, request, None, |facts| {
            all.selected(facts)
        });
        let inherited = taken
            .filter(|_| taken != evaluation.route)
            .map(|route| Inherited {
                route: route.to_owned(),
                key: "waf_profile",
                value: Some(
                    evaluation
                        .profile()
                        .map_or("false".into(), |name| format!("{name:?}")),
                ),
                from: Some(evaluation.route.unwrap_or("the default").to_owned()),
            });
        (
            taken.or(evaluation.route).map(str::to_owned),
            Vec::from_iter(inherited),
        )
    }

    /// Why the cache would take no part, if it would not.
    pub fn cache_bypass(
        &self,
        normalized: &NormalizedRequest,
        request: &Request,
        route: Option<&str>,
    ) -> Option<Bypass> {
        let own = route.and_then(|name| self.named(name));
        if self.config.is_gateway() && own.is_none_or(|route| route.cache_profile.is_none()) {
            return Some(Bypass::Route);
        }
        let name = own.map(|route| route.name.as_str());
        let profile = self.cache.as_ref().and_then(|cache| {
            let bound = self.with_facts(normalized, request, name, |facts| cache.choose(facts));
            cache.get(bound).0
        });
        let headers: Vec<_> = normalized.fields().collect();
        let request = redan_cache_core::Request {
            headers: Fields(&headers),
            has_body: !request.body.is_empty(),
            route: b"",
            owner: None,
            upstream: None,
            edits_caching: false,
            cluster: b"",
            profile,
            key_rules: &[],
            can_call: false,
            authenticated: &|| false,
        };
        request.bypass()
    }

    fn with_facts<T>(
        &self,
        normalized: &NormalizedRequest,
        request: &Request,
        route: Option<&str>,
        work: impl FnOnce(&Facts<'_>) -> T,
    ) -> T {
        let metadata = |filter: &str, key: &str| {
            let mut given = self.scope.metadata.iter();
            given.find_map(|text| {
                text.strip_prefix(&format!("{filter}.{key}="))
                    .map(Vec::from)
            })
        };
        work(&Facts {
            route: self.envoy_route(request, route).as_bytes(),
            metadata: &metadata,
            authority: normalized.host(),
            target: normalized.target(),
        })
    }
}

impl Routing {
    /// The name of the rule that a filter in someone else's Envoy goes by.
    fn selected(&self, facts: &Facts<'_>) -> Option<&str> {
        let Self::Foreign { rules, names, .. } = self else {
            return None;
        };
        match rules.choose(facts) {
            Choice::Clear(index) => index.map(|index| names[index].as_str()),
            Choice::Several(_) | Choice::Unknown => None,
        }
    }

    fn gateway(config: &Config, scope: &Scope) -> anyhow::Result<Self> {
        anyhow::ensure!(
            scope.envoy_route.is_none() && scope.metadata.is_empty(),
            "--envoy-route and --metadata are for a file without listeners"
        );
        let names = config.routes.iter().map(|route| route.name.clone());
        Ok(Self::Gateway {
            listener: Listener {
                scheme: config.server.https.map_or("http", |_| "https"),
                merges_slashes: config.server.merge_slashes,
                untrusted_headers: table::whole(&redan_translate::forged_by_clients())?,
            },
            table: Table::new(&redan_translate::route_table(config))?,
            by_name: names.zip(0..).collect(),
        })
    }

    fn foreign(rules: &[Rule], all: Option<Box<Self>>) -> anyhow::Result<Self> {
        let name = |rule: &Rule| match (&rule.route, &rule.metadata) {
            (Some(name), _) => name.clone(),
            (_, Some(m)) => format!("{}.{} = {}", m.filter, m.key, m.value),
            _ => rule.hosts.join(",") + rule.path.as_deref().unwrap_or("/{*rest}"),
        };
        let mut places = 0..;
        let table = redan_routing::Table::new(rules, |_| Ok(places.next().unwrap_or_default()));
        Ok(Self::Foreign {
            rules: table.map_err(|error| anyhow!(error.cause))?,
            names: rules.iter().map(name).collect(),
            all,
        })
    }
}
