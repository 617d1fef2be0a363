//! Which profile each route gets.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use redan_engine::plan::{self, Binding};
use redan_routing::{Bodies, Rule, Table};

use crate::policy::mebibytes;
use crate::problem::{At, did_you_mean};
use crate::{Policy, Problem};

/// What a route's own `max_body_mb` can be.
pub const ROUTE_BODY_MB: RangeInclusive<f64> = 0.001..=1_048_576.0;

pub fn routes(
    policy: &Policy,
    profiles: &[plan::Profile],
) -> Result<BTreeMap<String, Binding>, Problem> {
    let mut routes = BTreeMap::new();
    for (index, route) in policy.routes.iter().enumerate() {
        let at = At::default().then("routes").then(index);
        let profile = position(profiles, &route.profile);
        let profile = profile.map_err(|cause| at.then("profile").problem(cause))?;
        let bodies = bodies(route.bodies, route.max_body_mb);
        let binding = Binding {
            profile,
            shadow: route.shadow,
            bodies: bodies.map_err(|cause| at.then("max_body_mb").problem(cause))?,
        };
        if routes.insert(route.name.clone(), binding).is_some() {
            return Err(at
                .then("name")
                .problem(format!("route {:?} is listed twice", route.name)));
        }
    }
    Ok(routes)
}

pub fn select(
    policy: &Policy,
    profiles: &[plan::Profile],
) -> Result<Table<Option<Binding>>, Problem> {
    let bind = |rule: &Rule| {
        let profile = rule.profile.as_ref().map(|name| position(profiles, name));
        let (shadow, bodies) = (rule.shadow, bodies(rule.bodies, rule.max_body_mb)?);
        Ok(profile.transpose()?.map(|profile| Binding {
            profile,
            shadow,
            bodies,
        }))
    };
    Table::new(&policy.select, bind).map_err(|error| {
        At::default()
            .then("select")
            .then(error.index)
            .problem(error.cause)
    })
}

pub fn comparisons(
    policy: &Policy,
    profiles: &[plan::Profile],
) -> Result<BTreeMap<usize, plan::Comparison>, Problem> {
    let at = At::default().then("comparisons");
    let find = |name| position(profiles, name).map_err(|cause| at.problem(cause));
    let mut comparisons = BTreeMap::new();
    for (enforced, given) in &policy.comparisons {
        let comparison = plan::Comparison {
            binding: Binding {
                profile: find(&given.profile)?,
                shadow: given.shadow,
                ..Binding::default()
            },
            token: given.token,
            enforces_new: given.enforces_new,
        };
        comparisons.insert(find(enforced)?, comparison);
    }
    Ok(comparisons)
}

fn bodies(kind: Bodies, max_body_mb: Option<f64>) -> Result<plan::Bodies, String> {
    match max_body_mb {
        Some(size) if !ROUTE_BODY_MB.contains(&size) => Err(format!(
            "max_body_mb is {size}, and must be between {} and {}",
            ROUTE_BODY_MB.start(),
            ROUTE_BODY_MB.end()
        )),
        _ => Ok(plan::Bodies {
            are_files: kind == Bodies::Files,
            max_len: max_body_mb.map(mebibytes),
        }),
    }
}

fn position(profiles: &[plan::Profile], wanted: &str) -> Result<usize, String> {
    let names = || profiles.iter().map(|profile| profile.name.as_str());
    let missing = || {
        format!(
            "no profile is called {wanted:?}{}",
            did_you_mean(wanted, names())
        )
    };
    names().position(|name| name == wanted).ok_or_else(missing)
}
