//! The filters' configurations for an Envoy whose routes come from elsewhere.

use std::collections::{BTreeMap, BTreeSet};

use redan_compiler::{Compiled, Policy, Problem};
use redan_routing::{Metadata, Rule};

use crate::diagnostic::{Fault, at};
use crate::schema::{self, DEFAULT_PROFILE};
use crate::selector::Selector;
use crate::{CacheProfile, FilterConfig, Group, HostPattern, Route, cache, filters};

/// What one group of nodes enforces. It assumes nothing about the host.
pub struct Policies {
    pub waf: Policy,
    pub cache: redan_cache_core::Config,
}

/// The policies of each group, and under `None` those of the routes that name no group.
pub(super) fn by_group(
    file: &schema::File,
    routes: &[Route],
    settings: &redan_cache_core::Config,
    error_page: Option<&String>,
) -> Result<BTreeMap<Group, Policies>, Fault> {
    let groups = file.nodes.keys().cloned().map(Some).chain([None]);
    let policies = groups.map(|group| {
        // A route that sets no profile must not displace the common one that does.
        let deciding = Vec::from_iter(routes.iter().filter(|route| !route.defers_waf));
        let waf = Policy {
            error_page: error_page.cloned(),
            ..waf(file, &selections(&deciding, &group))?
        };
        let cache = cache(file, &selections(&Vec::from_iter(routes), &group), settings)?;
        Ok((group, Policies { waf, cache }))
    });
    policies.collect()
}

/// The group's routes, each with a rule that selects its requests. Where a route of the group and
/// one for all nodes select the same, the group's counts.
fn selections<'a>(routes: &[&'a Route], group: &Group) -> Vec<(&'a Route, Rule)> {
    let is_own = |route: &Route| group.as_ref().is_some_and(|g| route.nodes.contains(g));
    let own = routes.iter().copied().filter(|route| is_own(route));
    let taken: BTreeSet<_> = own.flat_map(Route::claims).collect();
    let select = |route: &'a Route| {
        let kept = (route.claims())
            .filter(|claim| is_own(route) || (route.nodes.is_empty() && !taken.contains(claim)));
        let hosts: Vec<_> = kept.map(|(_, host, _)| host).collect();
        (!hosts.is_empty()).then(|| (route, rule(route, &hosts)))
    };
    let mut rules: Vec<_> = routes.iter().copied().filter_map(select).collect();
    // Only among metadata does the file's order decide, so only there may it change a version.
    rules.sort_by_key(|&(route, _)| match route.selector {
        Selector::Metadata(_) => None,
        _ => Some((&route.selector, &route.name)),
    });
    rules
}

fn rule(route: &Route, hosts: &[&HostPattern]) -> Rule {
    let mut rule = Rule::default();
    match route.selector.clone() {
        Selector::EnvoyRoute(name) => rule.route = Some(name),
        Selector::Metadata(schema::Metadata { filter, key, value }) => {
            rule.metadata = Some(Metadata { filter, key, value });
        }
        Selector::Address => {
            rule.path.clone_from(&route.written_path);
            if rule.path.is_none() || hosts != [&HostPattern::Any] {
                rule.hosts = hosts.iter().map(ToString::to_string).collect();
            }
        }
    }
    rule
}

fn with_profile(rule: &Rule, profile: Option<&String>) -> Rule {
    Rule {
        off: profile.is_none(),
        profile: profile.cloned(),
        ..rule.clone()
    }
}

/// In a file without routes, a lone profile is for every request.
fn lone<T>(
    file: &schema::File,
    table: &str,
    profiles: &BTreeMap<String, T>,
) -> Result<Option<Rule>, Fault> {
    if !file.route.is_empty() || profiles.contains_key(DEFAULT_PROFILE) {
        return Ok(None);
    }
    if profiles.len() > 1 {
        let message = "there are several profiles, and no route to choose among them";
        let help = "add a [[route]] for each, or call the one for all requests `default`";
        return Err(Fault::new(at![table], message).help(help));
    }
    Ok(profiles.keys().next().map(|name| Rule {
        hosts: vec![HostPattern::Any.to_string()],
        profile: Some(name.clone()),
        ..Rule::default()
    }))
}

fn in_use<T: Clone>(mut profiles: BTreeMap<String, T>, rules: &[Rule]) -> BTreeMap<String, T> {
    let named: BTreeSet<_> = rules.iter().filter_map(|r| r.profile.as_ref()).collect();
    profiles.retain(|name, _| name == DEFAULT_PROFILE || named.contains(name));
    profiles
}

fn waf(file: &schema::File, rules: &[(&Route, Rule)]) -> Result<Policy, Fault> {
    let bind = |(route, rule): &(&Route, Rule)| Rule {
        shadow: route.waf.as_ref().is_some_and(|waf| waf.shadow),
        bodies: route.waf.as_ref().map(|waf| waf.bodies).unwrap_or_default(),
        max_body_mb: route.waf.as_ref().and_then(|waf| waf.max_body_mb),
        ..with_profile(rule, route.waf.as_ref().map(|waf| &waf.profile))
    };
    let lone = lone(file, "waf_profile", &file.waf_profile)?;
    let select: Vec<_> = rules.iter().map(bind).chain(lone).collect();
    Ok(Policy {
        profiles: in_use(file.waf_profile.clone(), &select),
        select,
        ..Policy::default()
    })
}

fn cache(
    file: &schema::File,
    rules: &[(&Route, Rule)],
    settings: &redan_cache_core::Config,
) -> Result<redan_cache_core::Config, Fault> {
    let unused_name = |name: &str| {
        let mut name = name.to_owned();
        while file.cache_profile.contains_key(&name) {
            name.push('_');
        }
        name
    };
    // In a gateway's file, `default` is a name like any other, and must not cache other routes.
    let id = |name: &str| match name {
        DEFAULT_PROFILE if file.is_gateway() => unused_name(name),
        _ => name.to_owned(),
    };
    let built_in = unused_name("static_cache");
    let bind = |(route, rule): &(&Route, Rule)| {
        let profile = route.cache_profile.as_ref().map(|profile| match profile {
            CacheProfile::BuiltIn => built_in.clone(),
            CacheProfile::Named(name) => id(name),
        });
        with_profile(rule, profile.as_ref())
    };
    let lone = lone(file, "cache_profile", &file.cache_profile)?;
    let select: Vec<_> = rules.iter().map(bind).chain(lone).collect();
    let named = (file.cache_profile.iter()).map(|(name, profile)| (id(name), profile.clone()));
    let fixed = (built_in, cache::built_in(file));
    let mut profiles = in_use(named.chain([fixed.clone()]).collect(), &select);
    if profiles.is_empty() {
        // With no profile at all, the filter would cache what no rule selects.
        profiles.extend([fixed]);
    }
    let config = redan_cache_core::Config {
        profiles,
        select,
        max_memory_mb: settings.max_memory_mb,
        purge_token_sha256: settings.purge_token_sha256.clone(),
        ..Default::default()
    };
    config.check().map_err(cache::in_file)?;
    Ok(config)
}

/// The WAF's bundle for each group that a node can be in. Profiles that none of them uses are
/// compiled too, for their faults.
pub(super) fn compile(
    file: &schema::File,
    policies: &BTreeMap<Group, Policies>,
    warnings: &mut Vec<Fault>,
    mut compile: impl FnMut(Policy) -> Result<Compiled, Problem>,
) -> Result<BTreeMap<Group, FilterConfig>, Fault> {
    let mut unchecked = file.waf_profile.clone();
    let mut bundles = BTreeMap::new();
    for (group, Policies { waf, .. }) in policies {
        if group.is_some() || file.nodes.is_empty() {
            unchecked.retain(|name, _| !waf.profiles.contains_key(name));
            let policy = Policy {
                hold_headers: true,
                // The listener is not ours, and meshes give it this much.
                host_buffer_kb: Some(32),
                origin_tags: file.origins.is_some() && has_tag_conditions(waf),
                ..waf.clone()
            };
            bundles.insert(group.clone(), filters::accept(compile(policy), warnings)?);
        }
    }
    if !file.is_gateway() && !unchecked.is_empty() {
        let policy = Policy {
            profiles: unchecked,
            ..Policy::default()
        };
        filters::accept(compile(policy), warnings)?;
    }
    Ok(bundles)
}

/// A gateway's file is valid with them, although nodes that take only its filters get no tags.
fn has_tag_conditions(policy: &Policy) -> bool {
    let mut conditions = policy.profiles.values().flat_map(|own| own.conditions());
    conditions.any(|(_, condition)| condition.tag.is_some())
}
