//! A release: the WAF's policies of one version of the file, as source, so that any replica and any
//! later Redan can compile them.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use redan_compiler::{Mode, Policy, Profile, Route};
use redan_config::{Config, FilterConfig, HostPattern, PathPattern, common_paths};
use redan_translate::{Feed, WAF, abbreviate};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::store::Record;

/// Stands in on a route to which only another release gives a profile.
const NO_PROFILE: &str = "(none)";

/// Stored under its id.
#[derive(Clone, Serialize, Deserialize)]
pub struct Release {
    #[serde(flatten)]
    pub content: Content,
    /// What audit records and metrics called its policies when it was made.
    pub policy_versions: Vec<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Content {
    /// By [`audience`].
    policies: BTreeMap<String, PolicyWithPaths>,
    /// The rule files of them all, by path.
    files: BTreeMap<String, String>,
    /// What each of the gateway's routes matches, by its name.
    routes: BTreeMap<String, Pattern>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Pattern {
    hosts: Vec<String>,
    path: String,
}

impl Pattern {
    fn parsed(&self) -> Option<(Vec<HostPattern>, PathPattern)> {
        let hosts = self.hosts.iter().filter_map(|host| host.parse().ok());
        Some((hosts.collect(), self.path.parse().ok()?))
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct PolicyWithPaths {
    policy: Policy,
    paths: Vec<String>,
}

impl Record for Release {
    const KIND: &str = "releases";
    const VERSION: u32 = 1;
}

/// Names the nodes that get one policy.
pub fn audience(feed: &Feed) -> String {
    match feed {
        Feed::Gateway => "gateways".to_owned(),
        Feed::Filter(None, _) => "nodes".to_owned(),
        Feed::Filter(Some(group), _) => format!("nodes.{group}"),
    }
}

/// The file's own bundles.
pub fn bundles(config: &Config) -> impl Iterator<Item = (Feed, &FilterConfig)> {
    let groups =
        (config.bundles.iter()).map(|(group, waf)| (Feed::Filter(group.clone(), WAF), waf));
    config
        .waf
        .iter()
        .map(|waf| (Feed::Gateway, waf))
        .chain(groups)
}

impl Release {
    pub fn of(config: &Config) -> anyhow::Result<Self> {
        let (mut content, mut policy_versions) = (Content::default(), Vec::new());
        for (feed, bundle) in bundles(config) {
            let mut policy = redan_compiler::source_of(&bundle.bytes)?;
            let paths = policy.files.keys().cloned().collect();
            content.files.append(&mut policy.files);
            content
                .policies
                .insert(audience(&feed), PolicyWithPaths { policy, paths });
            policy_versions.push(format!("{:012x}", bundle.version));
        }
        for route in config.routes.iter().filter(|_| config.is_gateway()) {
            let hosts = route.hosts.iter().map(ToString::to_string).collect();
            let path = route.written_path.clone().unwrap_or_default();
            content
                .routes
                .insert(route.name.clone(), Pattern { hosts, path });
        }
        Ok(Self {
            content,
            policy_versions,
        })
    }
}

impl Content {
    pub fn id(&self) -> anyhow::Result<String> {
        Ok(abbreviate(Sha256::new_with_prefix(serde_json::to_vec(
            self,
        )?)))
    }

    pub fn policy(&self, feed: &Feed) -> Option<Policy> {
        let PolicyWithPaths { policy, paths } = self.policies.get(&audience(feed))?;
        let files = paths
            .iter()
            .filter_map(|path| self.files.get_key_value(path));
        Some(Policy {
            files: files
                .map(|(path, text)| (path.clone(), text.clone()))
                .collect(),
            ..policy.clone()
        })
    }

    /// The routes of `file` on which this release wants the gateway's WAF.
    pub fn inspects<'a>(&self, file: &'a Self) -> impl Iterator<Item = &'a String> {
        let own = self.bindings();
        let former = self.former_routes(file);
        file.routes
            .keys()
            .filter(move |name| former.get(name).is_some_and(|old| own.contains_key(old)))
    }

    /// This release's policy, for the routes and groups that there are now, which are those of `file`.
    /// It names each `inspected` route, except one whose requests and whose profile are both new.
    pub fn fitted(&self, feed: &Feed, file: &Self, inspected: &BTreeSet<String>) -> Policy {
        let wanted = file.policy(feed).unwrap_or_default();
        let mut policy = (self.policy(feed)).unwrap_or_else(|| self.for_new_group(&wanted));
        // The tags go with the file. Without them, `!@geoLookup` would match everyone.
        policy.origin_tags &= wanted.origin_tags;
        if *feed != Feed::Gateway {
            return policy;
        }
        let (own, new, former) = (self.bindings(), file.bindings(), self.former_routes(file));
        policy.routes.clear();
        for name in inspected {
            let binding = match former.get(name) {
                Some(old) => own.get(old),
                None => new.get(name),
            };
            let route = match binding {
                Some(route) if !policy.profiles.contains_key(&route.profile) => continue,
                Some(&route) => route.clone(),
                None => {
                    let off = Profile {
                        mode: Mode::Off,
                        ..Profile::default()
                    };
                    policy.profiles.insert(NO_PROFILE.to_owned(), off);
                    Route {
                        profile: NO_PROFILE.to_owned(),
                        shadow: true,
                        ..Route::default()
                    }
                }
            };
            policy.routes.push(Route {
                name: name.clone(),
                ..route
            });
        }
        policy
    }

    /// Whether nodes that enforce this release already judge every request as `file` would.
    pub fn amounts_to(&self, file: &Self, feeds: &[Feed]) -> bool {
        let inspected = self
            .inspects(file)
            .chain(file.inspects(file))
            .cloned()
            .collect();
        let is_same =
            |feed| self.fitted(feed, file, &inspected) == file.fitted(feed, file, &inspected);
        feeds.iter().all(is_same)
    }

    fn bindings(&self) -> BTreeMap<&String, &Route> {
        let gateway = self.policies.get(&audience(&Feed::Gateway));
        let routes = gateway.into_iter().flat_map(|source| &source.policy.routes);
        routes.map(|route| (&route.name, route)).collect()
    }

    /// For each route of `file`, the one of this release that had its requests: itself, the narrowest
    /// that held them all, or one that has gone and held some.
    fn former_routes<'a>(&self, file: &'a Self) -> BTreeMap<&'a String, &String> {
        let parsed = LazyCell::new(|| {
            Vec::from_iter(
                self.routes
                    .iter()
                    .filter_map(|(name, own)| Some((name, own.parsed()?))),
            )
        });
        let former = |name: &String, pattern: &Pattern| {
            if let Some((own, _)) = self.routes.get_key_value(name) {
                return Some(own);
            }
            let (hosts, path) = pattern.parsed()?;
            let ranked = parsed.iter().filter_map(|(name, (old_hosts, old_path))| {
                let pairs = old_hosts
                    .iter()
                    .flat_map(|old| hosts.iter().map(move |new| (old, new)));
                let overlapping = pairs.filter(|(old, new)| old.covers(new) || new.covers(old));
                let (is_narrower, rank) = overlapping
                    .map(|(old, new)| (!old.covers(new), old.rank()))
                    .min()?;
                let shared = common_paths(old_path.segments(), path.segments())?;
                let is_partial = is_narrower || shared != path.segments();
                (!is_partial || !file.routes.contains_key(*name))
                    .then_some((is_partial, rank, old_path, *name))
            });
            ranked.min().map(|(.., name)| name)
        };
        let routes = file.routes.iter();
        routes
            .filter_map(|(name, pattern)| Some((name, former(name, pattern)?)))
            .collect()
    }

    /// The group's own choice of profiles, as this release has them. If it lacks one, what nodes got
    /// before there were groups.
    fn for_new_group(&self, wanted: &Policy) -> Policy {
        let known = |name: &String| {
            let mut all = self.policies.values().map(|source| &source.policy.profiles);
            Some((
                name.clone(),
                all.find_map(|profiles| profiles.get(name))?.clone(),
            ))
        };
        match wanted.profiles.keys().map(known).collect() {
            Some(profiles) if profiles == wanted.profiles && self.has_files_of(wanted) => {
                wanted.clone()
            }
            Some(profiles) => Policy {
                profiles,
                files: self.files.clone(),
                ..wanted.clone()
            },
            None => (self.policy(&Feed::Filter(None, WAF))).unwrap_or_else(|| wanted.clone()),
        }
    }

    fn has_files_of(&self, policy: &Policy) -> bool {
        (policy.files.iter()).all(|(path, text)| self.files.get(path) == Some(text))
    }
}
