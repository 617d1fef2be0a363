//! Compiles the profiles and routes into the WAF's configuration.

use std::collections::BTreeSet;

use redan_compiler::{Compiled, Policy, Problem, Profile, Step, signatures};

use crate::diagnostic::{Fault, at, suggest};
use crate::fleet::Origins;
use crate::overlap::common;
use crate::{HostPattern, Route, Segment, schema};

/// A Wasm filter's configuration, as Envoy hands it over.
#[derive(Clone)]
pub struct FilterConfig {
    pub bytes: Vec<u8>,
    /// What the filter reports once it enforces these bytes.
    pub version: u64,
}

/// For an Envoy whose routes are ours, and so have our names.
pub(super) fn gateway_policy(
    file: &schema::File,
    routes: &[Route],
    error_page: Option<String>,
) -> Policy {
    let mut profiles = file.waf_profile.clone();
    for route in by_name(routes) {
        let Some(profile) = route
            .waf
            .as_ref()
            .and_then(|waf| profiles.get_mut(&waf.profile))
        else {
            continue;
        };
        // Other names would make no difference, but a new policy out of each new route.
        for host in &route.hosts {
            if let HostPattern::Exact(name) = host
                && !profile.own_hosts.contains(name)
                && signatures::is_internal_host(name)
            {
                profile.own_hosts.push(name.clone());
            }
        }
    }
    Policy {
        profiles,
        routes: by_name(routes).filter_map(waf_route).collect(),
        origin_tags: file.origins.is_some(),
        merge_slashes: true,
        error_page,
        hold_headers: true,
        ..Policy::default()
    }
}

/// Checks the tags in conditions. Without `[origins]`, the compiler refuses them.
pub(super) fn check_tags(
    file: &schema::File,
    origins: Option<&Origins>,
    warnings: &mut Vec<Fault>,
) -> Result<(), Fault> {
    for (name, profile) in &file.waf_profile {
        for ((list, index, key), condition) in profile.conditions() {
            let place = at!["waf_profile", name.as_str(), list, index, key, "tag"];
            if let Some((origins, tags)) = origins.zip(condition.tag.as_ref()) {
                for tag in &tags.0 {
                    origins.look_up(tag, place.clone(), warnings)?;
                }
            }
        }
    }
    Ok(())
}

/// Warns of profiles and exclusions that no request reaches.
pub(super) fn lint(file: &schema::File, routes: &[Route], warnings: &mut Vec<Fault>) {
    let used = routes.iter().filter_map(|route| route.waf.as_ref());
    let used: BTreeSet<_> = used.map(|waf| &waf.profile).collect();
    for (name, profile) in &file.waf_profile {
        if file.implies(name, &file.waf_profile) {
            continue;
        }
        if !used.contains(name) {
            let message = format!("no route uses the profile `{name}`, so it protects nothing");
            let warning = Fault::new(at!["waf_profile", name.as_str()], message);
            warnings.push(warning.help(format!("add `waf_profile = \"{name}\"` to a route")));
        } else {
            warnings.extend(unreachable_exclusions(name, profile, routes));
        }
    }
}

/// Several policies may hold one profile, whose warnings are then given once.
pub(super) fn accept(
    compiled: Result<Compiled, Problem>,
    warnings: &mut Vec<Fault>,
) -> Result<FilterConfig, Fault> {
    let compiled = compiled.map_err(in_file)?;
    let key = |warning: &Fault| format!("{warning:?}");
    let given: BTreeSet<_> = warnings.iter().map(key).collect();
    let all = compiled.warnings.into_iter().map(in_file);
    warnings.extend(all.filter(|warning| !given.contains(&key(warning))));
    Ok(FilterConfig {
        bytes: compiled.bundle,
        version: compiled.version,
    })
}

/// A policy with this profile alone, or with the file's only one.
pub(super) fn under_test(
    file: &schema::File,
    name: Option<&str>,
    route: &str,
) -> Result<Policy, Fault> {
    let known: Vec<_> = file.waf_profile.keys().map(String::as_str).collect();
    let name = match (name, known.as_slice()) {
        (_, []) => return Err(Fault::new(at![], "there is no [waf_profile.NAME] to test")),
        (Some(name), _) | (None, &[name]) => name,
        (None, _) => {
            let fault = Fault::new(at![], "there are several profiles");
            return Err(fault.help(format!("choose `{}` with --profile", known.join("` or `"))));
        }
    };
    let profile = file.waf_profile.get(name).ok_or_else(|| Fault {
        help: suggest(name, &known),
        ..Fault::new(at![], format!("there is no profile `{name}`"))
    })?;
    Ok(Policy {
        profiles: [(name.to_owned(), profile.clone())].into(),
        routes: vec![redan_compiler::Route {
            name: route.to_owned(),
            profile: name.to_owned(),
            ..Default::default()
        }],
        hold_headers: true,
        unmasked_audit: true,
        origin_tags: file.origins.is_some(),
        ..Policy::default()
    })
}

fn unreachable_exclusions(name: &str, profile: &Profile, routes: &[Route]) -> Vec<Fault> {
    let mut warnings = Vec::new();
    for (index, exclusion) in profile.exclusions.iter().enumerate() {
        for (position, path) in exclusion.path.iter().enumerate() {
            if !is_served(&segments(path), name, routes) {
                let place = at!["waf_profile", name, "exclusions", index, "path", position];
                let message = format!(
                    "no route with the profile `{name}` serves `{path}`, \
                     so excluding it has no effect"
                );
                let help = "write the whole path, in the profile of the route that serves it";
                warnings.push(Fault::new(place, message).help(help));
            }
        }
    }
    warnings
}

/// An exclusion's path as routing sees it. The compiler reports a malformed one.
fn segments(path: &str) -> Vec<Segment> {
    let segment = |step: &str| match step {
        _ if step == "*" || step.starts_with("{*") => Segment::Rest,
        _ if step.starts_with('{') => Segment::Parameter,
        _ => Segment::Literal(step.to_ascii_lowercase()),
    };
    let steps = path.trim().split_terminator('/').skip(1);
    steps.map(segment).collect()
}

/// Whether a route with the profile matches some of these paths, and no more specific route for
/// the same hosts takes them all from it.
fn is_served(paths: &[Segment], profile: &str, routes: &[Route]) -> bool {
    let has_profile = |route: &&Route| route.waf.as_ref().is_some_and(|w| w.profile == profile);
    routes.iter().filter(has_profile).any(|route| {
        common(paths, route.path.segments()).is_some_and(|shared| {
            let takes_all = |other: &Route| {
                other.path < route.path
                    && other.selector == route.selector
                    && other.nodes.is_empty()
                    && !other.defers_waf
                    && common(&shared, other.path.segments()).as_ref() == Some(&shared)
            };
            let mut hosts = route.hosts.iter();
            hosts.any(|host| !(routes.iter()).any(|r| r.hosts.contains(host) && takes_all(r)))
        })
    })
}

fn waf_route(route: &Route) -> Option<redan_compiler::Route> {
    let waf = route.waf.as_ref()?;
    Some(redan_compiler::Route {
        name: route.name.clone(),
        profile: waf.profile.clone(),
        shadow: waf.shadow,
        bodies: waf.bodies,
        max_body_mb: waf.max_body_mb,
    })
}

/// The compiler places a problem in the policy, where `[waf_profile]` is called `profiles`.
pub(super) fn in_file(mut problem: Problem) -> Fault {
    let source = problem.source.take();
    let fault = match problem.path.split_first() {
        Some((Step::Key(root), rest)) if root == "profiles" => Fault::new(
            [&[Step::from("waf_profile")], rest].concat(),
            problem.message,
        ),
        _ => Fault::new(Vec::new(), problem.to_string()),
    };
    Fault { source, ..fault }
}

/// The order of routes in the file has no meaning, so it must not change a version.
fn by_name(routes: &[Route]) -> impl Iterator<Item = &Route> {
    let mut sorted: Vec<_> = routes.iter().collect();
    sorted.sort_by_key(|route| &route.name);
    sorted.into_iter()
}
