//! A list of rules, made ready to choose among.

use std::collections::BTreeMap;
use std::ops::Bound;

use serde::{Deserialize, Serialize};

use crate::tree::Tree;
use crate::{HostPattern, Mesh, PathPattern, Rule, RuleError, readings};

/// What a request is chosen by.
pub struct Facts<'a> {
    /// Envoy's name for its route.
    pub route: &'a [u8],
    /// Looks up a filter's key in the route's metadata.
    pub metadata: &'a dyn Fn(&str, &str) -> Option<Vec<u8>>,
    pub authority: &'a [u8],
    /// Path and query, as the client sent them.
    pub target: &'a [u8],
}

/// `None` stands for no rule.
#[derive(Debug, PartialEq, Eq)]
pub enum Choice<T> {
    Clear(Option<T>),
    /// It depends on how a server reads the path.
    Several(Vec<Option<T>>),
    /// The host is malformed, or the path has too many readings to try.
    Unknown,
}

/// The maps hold indices into `values`.
#[derive(Debug, Deserialize, Serialize)]
pub struct Table<T> {
    values: Vec<T>,
    mesh: Option<Mesh>,
    routes: BTreeMap<Vec<u8>, usize>,
    /// The names that stand for different routes on different hosts.
    routes_by_host: BTreeMap<Vec<u8>, Hosts>,
    route_prefixes: BTreeMap<Vec<u8>, usize>,
    /// By filter and key, then by value.
    metadata: BTreeMap<(String, String), BTreeMap<Vec<u8>, usize>>,
    hosts: Hosts,
}

/// By name, by a suffix with its dot, or under nothing for every host.
type Hosts = BTreeMap<String, Tree>;

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self {
            values: Vec::new(),
            mesh: None,
            routes: BTreeMap::new(),
            routes_by_host: BTreeMap::new(),
            route_prefixes: BTreeMap::new(),
            metadata: BTreeMap::new(),
            hosts: BTreeMap::new(),
        }
    }
}

impl<T: Copy + PartialEq> Table<T> {
    /// `value` says what a rule stands for, or what is wrong with it.
    pub fn new(
        rules: &[Rule],
        mut value: impl FnMut(&Rule) -> Result<T, String>,
    ) -> Result<Self, RuleError> {
        let mut table = Self::default();
        for (index, rule) in rules.iter().enumerate() {
            let added = table.add(rule, index).and_then(|()| value(rule));
            (table.values).push(added.map_err(|cause| RuleError { index, cause })?);
        }
        Ok(table)
    }

    fn add(&mut self, rule: &Rule, index: usize) -> Result<(), String> {
        rule.check()?;
        self.mesh = self.mesh.or(rule.mesh);
        let earlier = if let Some(name) = &rule.route {
            match name.strip_suffix('*') {
                Some(prefix) => self.route_prefixes.insert(prefix.into(), index),
                None if !rule.hosts.is_empty() => {
                    let hosts = self.routes_by_host.entry(name.clone().into());
                    Self::add_url(hosts.or_default(), rule, index)?
                }
                None => self.routes.insert(name.clone().into(), index),
            }
        } else if let Some(wanted) = rule.metadata.clone() {
            let values = self.metadata.entry((wanted.filter, wanted.key));
            values.or_default().insert(wanted.value.into(), index)
        } else {
            Self::add_url(&mut self.hosts, rule, index)?
        };
        match earlier {
            Some(earlier) => Err(format!("it selects the same requests as entry {earlier}")),
            None => Ok(()),
        }
    }

    fn add_url(hosts: &mut Hosts, rule: &Rule, index: usize) -> Result<Option<usize>, String> {
        let path: PathPattern = rule.path.as_deref().unwrap_or("/{*rest}").trim().parse()?;
        let every = rule.hosts.is_empty().then_some("*");
        let mut earlier = None;
        for host in rule.hosts.iter().map(String::as_str).chain(every) {
            let name = match host.parse()? {
                HostPattern::Exact(name) | HostPattern::Below(name) => name,
                HostPattern::Any => String::new(),
            };
            let leaf = hosts.entry(name).or_default().leaf(path.segments());
            earlier = earlier.or(leaf.replace(index).filter(|&other| other != index));
        }
        Ok(earlier)
    }

    /// Whether the route's name can make a difference. Asking the host for it is not free.
    pub fn names_routes(&self) -> bool {
        !(self.routes.is_empty()
            && self.routes_by_host.is_empty()
            && self.route_prefixes.is_empty())
    }

    pub fn choose(&self, facts: &Facts<'_>) -> Choice<T> {
        let renamed = (self.mesh).map(|mesh| mesh.route_name(facts.route, facts.metadata));
        let route = renamed.as_deref().unwrap_or(facts.route);
        if let Some(hosts) = self.routes_by_host.get(route) {
            match self.by_url(hosts, facts) {
                Some(Choice::Clear(None)) => {}
                choice => return choice.unwrap_or(Choice::Unknown),
            }
        }
        let by_metadata = || {
            let mut keys = self.metadata.iter();
            keys.find_map(|((filter, key), values)| values.get(&(facts.metadata)(filter, key)?))
        };
        let by_route = (self.routes.get(route))
            .or_else(|| self.by_prefix(route))
            .or_else(by_metadata);
        match by_route {
            None if !self.hosts.is_empty() => {
                self.by_url(&self.hosts, facts).unwrap_or(Choice::Unknown)
            }
            index => Choice::Clear(self.value(index.copied())),
        }
    }

    /// Any prefix of a name is also one of the key that comes last before that name.
    fn by_prefix(&self, mut name: &[u8]) -> Option<&usize> {
        loop {
            let before = (Bound::Unbounded, Bound::Included(name));
            let (key, index) = self.route_prefixes.range::<[u8], _>(before).next_back()?;
            let shared = key.iter().zip(name).take_while(|(a, b)| a == b).count();
            if shared == key.len() {
                return Some(index);
            }
            name = name.get(..shared)?;
        }
    }

    fn by_url(&self, hosts: &Hosts, facts: &Facts<'_>) -> Option<Choice<T>> {
        let mut trees = Vec::new();
        if hosts.keys().any(|name| !name.is_empty()) {
            let name = HostPattern::name_in(facts.authority)?;
            let suffixes = name.match_indices('.').filter_map(|(at, _)| name.get(at..));
            let names = [name.as_str()].into_iter().chain(suffixes);
            trees.extend(names.filter_map(|name| hosts.get(name)));
        }
        trees.extend(hosts.get(""));
        let find = |path: &[u8]| self.value(trees.iter().find_map(|tree| tree.find(path)));
        if trees.iter().all(|tree| tree.is_uniform()) {
            return Some(Choice::Clear(find(b"")));
        }
        let path = readings::spelled(facts.target);
        if readings::has_one(&path) {
            return Some(Choice::Clear(find(&path)));
        }
        let mut found = Vec::new();
        for value in readings::all(path)?.iter().map(|path| find(path)) {
            if !found.contains(&value) {
                found.push(value);
            }
        }
        Some(match found.as_slice() {
            &[only] => Choice::Clear(only),
            _ => Choice::Several(found),
        })
    }

    fn value(&self, index: Option<usize>) -> Option<T> {
        self.values.get(index?).copied()
    }
}
