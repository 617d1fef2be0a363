//! `methods`, in `[limits]` and on a route.

use std::collections::{BTreeMap, BTreeSet};

use redan_compiler::{Step, presets};

use crate::diagnostic::{Fault, at};
use crate::{Route, schema};

const USUAL: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Methods {
    Any,
    Only(BTreeSet<String>),
}

/// What each route takes, by its name, and what a request without a route may have.
pub struct Allowed {
    by_route: BTreeMap<String, Methods>,
    pub general: Methods,
}

impl Allowed {
    pub fn on(&self, route: &Route) -> &Methods {
        self.by_route.get(&route.name).unwrap_or(&self.general)
    }
}

impl Methods {
    pub fn allows(&self, method: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Only(names) => names.contains(method),
        }
    }

    fn add(&mut self, method: &str) {
        if let Self::Only(names) = self {
            names.insert(method.to_owned());
        }
    }
}

pub(super) fn validate(file: &schema::File, routes: &[Route]) -> Result<Allowed, Fault> {
    let general = match &file.limits.methods {
        Some(names) => parse(names, at!["limits", "methods"])?,
        None => Methods::Only(USUAL.map(str::to_owned).into()),
    };
    let mut by_route = BTreeMap::new();
    for route in routes {
        let (index, written) = (route.index, &file.route[route.index]);
        let mut methods = match &written.methods {
            Some(names) => parse(names, at!["route", index, "methods"])?,
            None => general.clone(),
        };
        // A list that the user has written stays as it is.
        if written.methods.is_none() && file.limits.methods.is_none() {
            let profile = route
                .waf
                .as_ref()
                .and_then(|waf| file.waf_profile.get(&waf.profile));
            let presets = profile.into_iter().flat_map(presets::of);
            (presets.flat_map(|preset| &preset.methods)).for_each(|name| methods.add(name));
        }
        if written.cors_profile.is_some() {
            methods.add("OPTIONS");
        }
        if route.cache_profile.is_some() && file.cache.purge_token_sha256.is_some() {
            methods.add("PURGE");
        }
        if methods != general {
            by_route.insert(route.name.clone(), methods);
        }
    }
    Ok(Allowed { by_route, general })
}

fn parse(names: &[String], place: Vec<Step>) -> Result<Methods, Fault> {
    let fault = |message: String| Fault::new(place.clone(), message);
    let names: BTreeSet<_> = (names.iter())
        .map(|name| name.trim().to_ascii_uppercase())
        .collect();
    if names.is_empty() {
        return Err(fault(
            "`methods` is empty, so no request could pass".to_owned(),
        ));
    }
    if let Some(name) = names
        .iter()
        .find(|name| name.parse::<http::Method>().is_err())
    {
        return Err(
            fault(format!("`{name}` is not a method")).help("write it like [\"GET\", \"POST\"]")
        );
    }
    if names.contains("*") {
        return Ok(Methods::Any);
    }
    let mut methods = Methods::Only(names);
    // RFC 9110, 9.1: a server that takes GET takes HEAD.
    if methods.allows("GET") {
        methods.add("HEAD");
    }
    Ok(methods)
}
