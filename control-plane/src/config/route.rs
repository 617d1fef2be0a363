//! `[[route]]`.

use std::collections::{BTreeMap, BTreeSet};

use super::diagnostic::{Fault, at, suggest};
use super::schema::{self, RouteMode};
use super::{CacheProfile, HostPattern, PathPattern, site};

pub struct Route {
    /// The hosts and the path. The filters choose their policy by it, and audit records show it.
    pub name: String,
    pub hosts: BTreeSet<HostPattern>,
    pub path: PathPattern,
    /// A static route has none.
    pub upstream: Option<String>,
    pub waf: Option<Waf>,
    pub cache_profile: Option<CacheProfile>,
}

pub struct Waf {
    pub profile: String,
    pub shadow: bool,
    /// Body bytes that the filter holds before its verdict.
    pub inspect_limit: u64,
}

pub(super) fn validate(file: &schema::File) -> Result<Vec<Route>, Fault> {
    // This also keeps a file that is empty for a moment from removing every route.
    if file.route.is_empty() {
        let fault = Fault::new(at!["route"], "there are no routes");
        return Err(fault.help("add a [[route]] with `path` and `upstream`"));
    }
    let routes: Vec<_> = (file.route.iter().enumerate())
        .map(|(index, written)| route(file, index, written))
        .collect::<Result<_, _>>()?;
    refuse_conflicts(&routes)?;
    Ok(routes)
}

fn route(file: &schema::File, index: usize, written: &schema::Route) -> Result<Route, Fault> {
    let hosts = hosts(index, written.hosts.as_deref())?;
    let path = written.path.trim();
    let pattern = path.parse::<PathPattern>();
    let upstream = site::upstream(index, written)?;
    if let Some(name) = upstream {
        find(&file.upstreams, name, index, "upstream")?;
    }
    let host_names: Vec<_> = hosts.iter().map(ToString::to_string).collect();
    Ok(Route {
        name: match host_names.join(",").as_str() {
            "*" => path.to_owned(),
            hosts => format!("{hosts}{path}"),
        },
        hosts,
        path: pattern.map_err(|message| Fault::new(at!["route", index, "path"], message))?,
        upstream: upstream.cloned(),
        waf: waf(file, index, written)?,
        cache_profile: cache_profile(file, index, written)?,
    })
}

fn hosts(index: usize, written: Option<&[String]>) -> Result<BTreeSet<HostPattern>, Fault> {
    match written {
        None => Ok([HostPattern::Any].into()),
        Some([]) => Err(Fault::new(at!["route", index, "hosts"], "`hosts` is empty")
            .help("leave it out to match every host")),
        Some(hosts) => (hosts.iter().enumerate())
            .map(|(position, host)| {
                let place = at!["route", index, "hosts", position];
                host.parse()
                    .map_err(|cause: String| Fault::new(place, cause))
            })
            .collect(),
    }
}

fn waf(file: &schema::File, index: usize, written: &schema::Route) -> Result<Option<Waf>, Fault> {
    match &written.waf_profile {
        Some(name) => Ok(Some(Waf {
            profile: name.clone(),
            shadow: written.waf_shadow,
            inspect_limit: find(&file.waf_profile, name, index, "waf_profile")?.inspect_limit(),
        })),
        None if written.waf_shadow => Err(Fault::new(
            at!["route", index, "waf_shadow"],
            "`waf_shadow` needs a `waf_profile` on the same route",
        )),
        None => Ok(None),
    }
}

fn cache_profile(
    file: &schema::File,
    index: usize,
    written: &schema::Route,
) -> Result<Option<CacheProfile>, Fault> {
    let Some(name) = &written.cache_profile else {
        return Ok(matches!(written.mode, RouteMode::StaticCache).then_some(CacheProfile::BuiltIn));
    };
    find(&file.cache_profile, name, index, "cache_profile")?;
    Ok(Some(CacheProfile::Named(name.clone())))
}

fn find<'a, T>(
    defined: &'a BTreeMap<String, T>,
    name: &str,
    index: usize,
    key: &str,
) -> Result<&'a T, Fault> {
    defined.get(name).ok_or_else(|| {
        let known: Vec<_> = defined.keys().map(String::as_str).collect();
        let help = suggest(name, &known).unwrap_or_else(|| "the file defines none".to_owned());
        Fault::new(at!["route", index, key], format!("unknown {key} `{name}`")).help(help)
    })
}

fn refuse_conflicts(routes: &[Route]) -> Result<(), Fault> {
    let mut claimed = BTreeMap::new();
    for (index, route) in routes.iter().enumerate() {
        for host in &route.hosts {
            if let Some(first) = claimed.insert((host, &route.path), index) {
                let message = format!(
                    "route {} (`{}`) duplicates route {} (`{}`): both match the same requests",
                    index + 1,
                    route.name,
                    first + 1,
                    routes[first].name,
                );
                return Err(Fault::new(at!["route", index, "path"], message)
                    .help("parameter names, letter case and a final slash make no difference"));
            }
        }
    }
    Ok(())
}
