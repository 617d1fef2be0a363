//! `[[route]]`.

use std::collections::{BTreeMap, BTreeSet};

use super::action::{self, Action};
use super::diagnostic::{Fault, at, look_up};
use super::schema::{self, RouteMode};
use super::selector::{ONLY_WITHOUT_LISTENERS, Selector};
use super::{CacheProfile, HostPattern, PathPattern, site};

pub struct Route {
    /// The hosts and the path. The filters choose their policy by it, and audit records show it.
    pub name: String,
    pub(super) selector: Selector,
    pub hosts: BTreeSet<HostPattern>,
    pub path: PathPattern,
    pub written_path: Option<String>,
    /// The groups that get it. With none, every node does.
    pub(super) nodes: BTreeSet<String>,
    pub action: Action,
    /// The written keys that keep requests out, and the others that only a gateway acts on.
    pub gate_keys: Vec<&'static str>,
    pub shaping_keys: Vec<&'static str>,
    /// The name under which the site filter has its folder, if that is not the route's own.
    pub site: Option<String>,
    pub waf: Option<Waf>,
    pub cache_profile: Option<CacheProfile>,
}

impl Route {
    /// What it selects. Two routes with a claim in common match the same requests.
    pub(super) fn claims(&self) -> impl Iterator<Item = (&Selector, &HostPattern, &PathPattern)> {
        (self.hosts.iter()).map(|host| (&self.selector, host, &self.path))
    }
}

pub struct Waf {
    pub profile: String,
    pub shadow: bool,
    /// Body bytes that the filter holds before its verdict.
    pub inspect_limit: u64,
}

pub(super) fn validate(file: &schema::File) -> Result<Vec<Route>, Fault> {
    // This also keeps a file that is empty for a moment from removing every route.
    let has_profiles = !file.waf_profile.is_empty() || !file.cache_profile.is_empty();
    if file.route.is_empty() && (file.is_gateway() || !has_profiles) {
        let fault = Fault::new(at!["route"], "there are no routes");
        return Err(fault.help(match file.is_gateway() {
            true => "add a [[route]] with `path` and `upstream`",
            false => "add a [[route]], or a [waf_profile.default] for every request",
        }));
    }
    let routes: Vec<_> = (file.route.iter().enumerate())
        .map(|(index, written)| route(file, index, written))
        .collect::<Result<_, _>>()?;
    refuse_conflicts(&routes)?;
    Ok(routes)
}

fn route(file: &schema::File, index: usize, written: &schema::Route) -> Result<Route, Fault> {
    let hosts = hosts(index, written.hosts.as_deref())?;
    let selector = Selector::validate(file, index, written)?;
    let written_path = written.path.as_deref().map(str::trim);
    let path = written_path.unwrap_or("/{*rest}");
    let pattern = (path.parse::<PathPattern>())
        .map_err(|message| Fault::new(at!["route", index, "path"], message))?;
    let host_names: Vec<_> = hosts.iter().map(ToString::to_string).collect();
    let name = match (&selector, host_names.join(",").as_str()) {
        (Selector::EnvoyRoute(name), _) => name.clone(),
        (Selector::Metadata(m), _) => format!("{}.{} = {}", m.filter, m.key, m.value),
        (Selector::Address, "*") => path.to_owned(),
        (Selector::Address, hosts) => format!("{hosts}{path}"),
    };
    Ok(Route {
        site: site::private_name(file, written, &name),
        name,
        selector,
        written_path: written_path.map(str::to_owned),
        nodes: nodes(file, index, written.nodes.as_deref())?,
        hosts,
        path: pattern,
        action: action::validate(file, index, written, path)?,
        gate_keys: written.gate_keys(),
        shaping_keys: written.shaping_keys(),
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

fn nodes(
    file: &schema::File,
    index: usize,
    written: Option<&[String]>,
) -> Result<BTreeSet<String>, Fault> {
    let fault = |message| Fault::new(at!["route", index, "nodes"], message);
    match written {
        None => Ok(BTreeSet::new()),
        Some(_) if file.is_gateway() => {
            Err(fault("a gateway's routes are the same on every node").help(ONLY_WITHOUT_LISTENERS))
        }
        Some([]) => Err(fault("`nodes` is empty").help("leave it out for every node")),
        Some(groups) => (groups.iter())
            .map(|name| find(&file.nodes, name, index, "nodes").map(|_| name.clone()))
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
    look_up(defined, name, key, at!["route", index, key])
}

fn refuse_conflicts(routes: &[Route]) -> Result<(), Fault> {
    let mut claimed = BTreeMap::new();
    for (index, route) in routes.iter().enumerate() {
        let everyone = route.nodes.is_empty().then_some(None);
        let groups = route.nodes.iter().map(Some).chain(everyone);
        for claim in groups.flat_map(|group| route.claims().map(move |claim| (group, claim))) {
            if let Some(first) = claimed.insert(claim, index) {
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
