//! A release: the WAF's policies of one version of the file, as source, so that any replica and any
//! later Redan can compile them.

use std::collections::{BTreeMap, BTreeSet};

use redan_compiler::{Mode, Policy, Profile, Route};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::config::{Config, FilterConfig};
use crate::store::Record;
use crate::translate::WAF;
use crate::xds::{Feed, abbreviate};

/// Stands in on a route to which only a later release gives a profile.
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
    policies: BTreeMap<String, Source>,
    /// The rule files of them all, by path.
    files: BTreeMap<String, String>,
    /// The gateway's routes without a WAF.
    open_routes: BTreeSet<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Source {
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
                .insert(audience(&feed), Source { policy, paths });
            policy_versions.push(format!("{:012x}", bundle.version));
        }
        let open = config.routes.iter().filter(|route| route.waf.is_none());
        content.open_routes = open.map(|route| route.name.clone()).collect();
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
        let Source { policy, paths } = self.policies.get(&audience(feed))?;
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

    /// This release's policy for the routes that the gateway has now, which are those of `file`. A
    /// route keeps what this release gave it. A new one gets the profile that the file names, as this
    /// release has it, or is left out.
    pub fn fitted(&self, feed: &Feed, file: &Policy) -> Policy {
        let Some(mut policy) = self.policy(feed) else {
            return file.clone();
        };
        let own = std::mem::take(&mut policy.routes);
        let own = BTreeMap::from_iter(own.iter().map(|route| (&route.name, route)));
        for route in &file.routes {
            if let Some(&known) = own.get(&route.name) {
                policy.routes.push(known.clone());
            } else if self.open_routes.contains(&route.name) {
                let off = Profile {
                    mode: Mode::Off,
                    ..Profile::default()
                };
                policy.profiles.insert(NO_PROFILE.to_owned(), off);
                let (name, profile) = (route.name.clone(), NO_PROFILE.to_owned());
                policy.routes.push(Route {
                    name,
                    profile,
                    shadow: true,
                });
            } else if policy.profiles.contains_key(&route.profile) {
                policy.routes.push(route.clone());
            }
        }
        policy
    }

    /// Whether nodes that enforce this release already judge every request as `file` would.
    pub fn amounts_to(&self, file: &Self, feeds: &[Feed]) -> bool {
        let mut policies = feeds
            .iter()
            .filter_map(|feed| Some((feed, file.policy(feed)?)));
        policies.all(|(feed, policy)| self.fitted(feed, &policy) == policy)
    }
}
