//! `[[route]]`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use percent_encoding::percent_decode_str;
use redan_compiler::{ROUTE_BODY_MB, presets};
use redan_routing::Bodies;
use serde::Serialize;

use crate::action::{self, Action};
use crate::diagnostic::{Fault, at, look_up};
use crate::inheritance::{self, Part, Selection};
use crate::key_path::KeyPath;
use crate::protection::{InheritedKeys, Key, Value};
use crate::schema::{self, RouteMode};
use crate::selector::{ONLY_WITHOUT_LISTENERS, Selector};
use crate::{HostPattern, PathPattern, Segment};

const EVERY_PATH: &str = "/{*rest}";

/// A written route, or a part of one that inherits another protection than the rest.
pub struct Route {
    /// The hosts and the path. The filters choose their policy by it, and audit records show it.
    pub name: String,
    /// The written route's place in `file.route`, and its name.
    pub index: usize,
    pub written_name: String,
    pub(super) selector: Selector,
    pub hosts: BTreeSet<HostPattern>,
    pub path: PathPattern,
    pub written_path: Option<String>,
    /// The groups that get it. With none, every node does.
    pub(super) nodes: BTreeSet<String>,
    pub action: Action,
    pub(super) sources: InheritedKeys,
    /// The keys that keep requests out, and the others that only a gateway acts on.
    pub gate_keys: Vec<&'static str>,
    pub shaping_keys: Vec<&'static str>,
    /// The name under which the site filter has its folder, if that is not the route's own.
    pub site: Option<String>,
    pub waf: Option<Waf>,
    /// In a file without listeners, it sets no `waf_profile`. The WAF then passes over it, to
    /// whatever else selects the request.
    pub defers_waf: bool,
    pub cache_profile: Option<CacheProfile>,
}

/// A protection that a route does not set itself.
#[derive(Clone, Serialize)]
pub struct Inherited {
    pub route: String,
    pub key: &'static str,
    /// As in the file. Both are absent where that depends on someone else's Envoy.
    pub value: Option<String>,
    pub from: Option<String>,
}

impl fmt::Display for Inherited {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = self.key;
        match (&self.value, &self.from) {
            (Some(value), Some(from)) => write!(f, "{key} = {value} from {from}"),
            _ => write!(
                f,
                "{key} from the next route that selects the request, or the default"
            ),
        }
    }
}

impl Route {
    fn protected(mut self, file: &schema::File, sources: InheritedKeys) -> Result<Self, Fault> {
        let written = &file.route[self.index];
        let is_on = |key: &Key| key.is_gate() && sources.value(file, *key).is_some();
        let inheritable = Key::ALL.into_iter().filter(is_on).map(Key::name);
        self.gate_keys = inheritable.chain(written.own_gate_keys()).collect();
        self.site = action::static_files::private_name(file, written, &sources, &self.name);
        self.waf = waf(file, self.index, &sources)?;
        self.sources = sources;
        Ok(self)
    }

    /// `names` are those of the written routes.
    fn inherited(&self, file: &schema::File, names: &[String]) -> Vec<Inherited> {
        let entry = |key: Key| {
            let from = self.sources.of(key).filter(|&from| from != self.index)?;
            // Without listeners, the WAF is on unless something switches it off.
            let off = (self.defers_waf && key == Key::WafProfile).then(|| "false".to_owned());
            Some(Inherited {
                route: self.name.clone(),
                key: key.name(),
                value: Some(self.sources.value(file, key).map(Value::shown).or(off)?),
                from: Some(names[from].clone()),
            })
        };
        Key::ALL.into_iter().filter_map(entry).collect()
    }

    /// What it selects. Two routes with a claim in common match the same requests.
    pub(super) fn claims(&self) -> impl Iterator<Item = (&Selector, &HostPattern, &PathPattern)> {
        (self.hosts.iter()).map(|host| (&self.selector, host, &self.path))
    }
}

/// Where a cached route has its settings from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CacheProfile {
    /// `mode = "static_cache"` without a `cache_profile`.
    BuiltIn,
    Named(String),
}

/// A route's use of the WAF.
pub struct Waf {
    pub profile: String,
    pub shadow: bool,
    pub bodies: Bodies,
    pub max_body_mb: Option<f64>,
    /// Body bytes that the filter holds before its verdict.
    pub inspect_limit: u64,
}

/// The routes with what they inherit, and a list of that.
pub(super) fn validate(file: &schema::File) -> Result<(Vec<Route>, Vec<Inherited>), Fault> {
    let written = written(file)?;
    let names = Vec::from_iter(written.iter().map(|route| route.name.clone()));
    // A gateway's routes all are. With others, what is inherited depends on the node.
    let is_plain = |route: &Route| route.selector == Selector::Address && route.nodes.is_empty();
    let routes = match written.iter().all(is_plain) {
        true => divided(file, &written)?,
        false => Vec::new(),
    };
    let mut inherited = Vec::from_iter(routes.iter().flat_map(|r| r.inherited(file, &names)));
    let routes = if file.is_gateway() { routes } else { written };
    let known = BTreeSet::from_iter(inherited.iter().map(|entry| entry.route.clone()));
    let deferring = routes
        .iter()
        .filter(|r| r.defers_waf && !known.contains(&r.name));
    inherited.extend(deferring.map(|route| Inherited {
        route: route.name.clone(),
        key: Key::WafProfile.name(),
        value: None,
        from: None,
    }));
    refuse_idle_waf_keys(file, &routes)?;
    Ok((routes, inherited))
}

/// The routes in the order of `file.route`, before they inherit.
pub(super) fn written(file: &schema::File) -> Result<Vec<Route>, Fault> {
    // This also keeps a file that is empty for a moment from removing every route.
    let has_profiles = !file.waf_profile.is_empty() || !file.cache_profile.is_empty();
    if file.route.is_empty() && (file.is_gateway() || !has_profiles) {
        let fault = Fault::new(at!["route"], "there are no routes");
        return Err(fault.help(match file.is_gateway() {
            true => "add a [[route]] with `path` and `upstream`",
            false => "add a [[route]], or a [waf_profile.default] for every request",
        }));
    }
    let routes: Vec<_> = (0..file.route.len())
        .map(|index| route(file, index))
        .collect::<Result<_, _>>()?;
    refuse_conflicts(&routes)?;
    Ok(routes)
}

fn route(file: &schema::File, index: usize) -> Result<Route, Fault> {
    let written = &file.route[index];
    let hosts = hosts(index, written.hosts.as_deref())?;
    let selector = Selector::validate(file, index, written)?;
    let written_path = written.path.as_deref().map(str::trim);
    let path = written_path.unwrap_or(EVERY_PATH);
    let name = match &selector {
        Selector::EnvoyRoute(name) => name.clone(),
        Selector::Metadata(m) => format!("{}.{} = {}", m.filter, m.key, m.value),
        Selector::Address => name_of(&hosts, path),
    };
    let route = Route {
        index,
        written_name: name.clone(),
        name,
        selector,
        written_path: written_path.map(str::to_owned),
        nodes: nodes(file, index, written.nodes.as_deref())?,
        hosts,
        path: pattern(index, path)?,
        action: action::validate(file, index, written, path)?,
        shaping_keys: written.shaping_keys(),
        defers_waf: !file.is_gateway() && written.waf_profile.is_none(),
        cache_profile: cache_profile(file, index, written)?,
        sources: InheritedKeys::default(),
        gate_keys: Vec::new(),
        site: None,
        waf: None,
    };
    route.protected(file, InheritedKeys::default().or(file, index))
}

/// Each route with all that it inherits, followed by its parts that inherit something else.
fn divided(file: &schema::File, written: &[Route]) -> Result<Vec<Route>, Fault> {
    let claims = written.iter().flat_map(|route| {
        route.hosts.iter().map(|host| Selection {
            route: route.index,
            host,
            path: route.path.segments(),
        })
    });
    // Hosts stay together where they inherit alike.
    let mut groups = BTreeMap::<_, Vec<(InheritedKeys, BTreeSet<HostPattern>)>>::new();
    for part in inheritance::parts(file, &Vec::from_iter(claims))? {
        let Part {
            route,
            host,
            path,
            sources,
        } = part;
        let alike = groups.entry((route, Reverse(path))).or_default();
        match alike
            .iter_mut()
            .find(|(own, _)| own.amounts_to(&sources, file))
        {
            Some((_, hosts)) => _ = hosts.insert(host.clone()),
            None => alike.push((sources, [host.clone()].into())),
        }
    }
    let mut routes = Vec::new();
    for ((index, Reverse(path)), alike) in groups {
        for (sources, hosts) in alike {
            let mut part = route(file, index)?;
            if path != part.path.segments() {
                let text = text_of(&path);
                (part.path, part.written_path) = (pattern(index, &text)?, Some(text));
            }
            part.name = name_of(&hosts, part.written_path.as_deref().unwrap_or(EVERY_PATH));
            part.hosts = hosts;
            routes.push(part.protected(file, sources)?);
        }
    }
    Ok(routes)
}

fn name_of(hosts: &BTreeSet<HostPattern>, path: &str) -> String {
    match Vec::from_iter(hosts.iter().map(ToString::to_string)).join(",") {
        every if every == "*" => path.to_owned(),
        hosts => hosts + path,
    }
}

fn pattern(index: usize, path: &str) -> Result<PathPattern, Fault> {
    (path.parse()).map_err(|message: String| Fault::new(at!["route", index, "path"], message))
}

/// As a user would write it.
fn text_of(path: &[Segment]) -> String {
    let segment = |segment: &Segment| match segment {
        Segment::Literal(text) => percent_decode_str(text).decode_utf8_lossy().into_owned(),
        Segment::Parameter => "{id}".to_owned(),
        Segment::Rest => "{*rest}".to_owned(),
    };
    format!("/{}", Vec::from_iter(path.iter().map(segment)).join("/"))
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

fn waf(file: &schema::File, index: usize, sources: &InheritedKeys) -> Result<Option<Waf>, Fault> {
    let key = Key::WafProfile;
    let Some(name) = sources.name(file, key) else {
        return Ok(None);
    };
    let profile = look_up(
        &file.waf_profile,
        name,
        key.name(),
        sources.table(key).at(key.name()),
    )?;
    let (written, table) = (&file.route[index], KeyPath(at!["route", index]));
    let max_body_mb = table.number("max_body_mb", written.max_body_mb, ROUTE_BODY_MB)?;
    Ok(Some(Waf {
        profile: name.clone(),
        shadow: sources.value(file, Key::WafShadow).is_some(),
        bodies: written.bodies.unwrap_or_default(),
        max_body_mb,
        inspect_limit: presets::inspect_limit(profile, max_body_mb),
    }))
}

fn refuse_idle_waf_keys(file: &schema::File, routes: &[Route]) -> Result<(), Fault> {
    let inspected = routes.iter().filter(|route| route.waf.is_some());
    let inspected = BTreeSet::from_iter(inspected.map(|route| route.index));
    let why = match file.is_gateway() {
        true => "needs a `waf_profile`, on this route or one that it inherits from",
        false => "needs a `waf_profile` on the same route",
    };
    routes.iter().try_for_each(|route| {
        let (written, is_idle) = (&file.route[route.index], !inspected.contains(&route.index));
        let shadow = |is_on| if is_on { is_idle } else { route.defers_waf };
        let keys = [
            ("waf_shadow", written.waf_shadow.is_some_and(shadow)),
            ("bodies", written.bodies.is_some() && is_idle),
            ("max_body_mb", written.max_body_mb.is_some() && is_idle),
        ];
        KeyPath(at!["route", route.index]).refuse(&keys, why)
    })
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
