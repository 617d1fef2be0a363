//! From the state of the roll-out to the WAF's configuration for each node.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;
use redan_compiler::Policy;
use redan_compiler::staged::{Staged, Trial};
use redan_config::FilterConfig;
use redan_translate::{Feed, StagedCanary, StagedWaf, Staging};
use sha2::{Digest, Sha256};

use super::FileRelease;
use super::release::{Content, Release, audience, bundles};
use super::state::{Stage, State};
use crate::store::Store;

/// With and without the trial, for the two files that may be in force.
const REMEMBERED: usize = 4;

/// A release's policy, compiled for a file's routes.
struct CompiledPolicy {
    source: [u8; 32],
    waf: FilterConfig,
    /// Some of those routes have profiles that the release lacks.
    has_gaps: bool,
    has_challenge: bool,
    inspect_limit: u64,
}

struct CompiledReleases {
    /// Of the file, the live release and the one on trial, if any.
    ids: Vec<String>,
    inspected: BTreeSet<String>,
    /// In the order of those releases.
    feeds: BTreeMap<Feed, Vec<CompiledPolicy>>,
}

#[derive(Default)]
pub struct Stager {
    /// The latest is first.
    compiled: Mutex<VecDeque<Arc<CompiledReleases>>>,
}

impl Stager {
    pub fn stage(
        &self,
        state: &State,
        file: &FileRelease,
        store: &Store,
    ) -> anyhow::Result<Staging> {
        let mut staging = Staging::default();
        let Some(live) = &state.live else {
            return Ok(staging);
        };
        let ids = [&file.id, live]
            .into_iter()
            .chain(state.trial.iter().map(|trial| &trial.release));
        let set = (self.compile_for(ids.cloned().collect(), file, store)).context(
            "cannot serve the stored policies; without [rollout], the file's are served",
        )?;
        staging.inspected.clone_from(&set.inspected);
        for (feed, own) in bundles(&file.config) {
            let fitted = &set.feeds[&feed];
            if feed == Feed::Gateway {
                staging.inspect_limit = fitted.iter().map(|f| f.inspect_limit).max().unwrap_or(0);
            }
            staging.has_challenge |= fitted.iter().any(|own| own.has_challenge);
            let old = &fitted[0];
            let mut served = StagedWaf {
                waf: wrap(old, None, own)?,
                trial: None,
                canary: None,
            };
            let new = fitted.get(1).filter(|new| new.source != old.source);
            if let Some((trial, new)) = state.trial.as_ref().zip(new) {
                let (token, enforces_new) = (trial.token, trial.stage != Stage::Shadow);
                let (enforced, compared) = if enforces_new { (new, old) } else { (old, new) };
                if let Some(&cutoff) = trial.cutoffs.get(&audience(&feed)) {
                    let waf = wrap(enforced, Some((compared, token, enforces_new)), own)?;
                    served.canary = Some(StagedCanary { waf, token, cutoff });
                }
                if trial.stage == Stage::Watch {
                    (served.waf, served.trial) = (wrap(new, None, own)?, Some(token));
                }
                staging.changed.insert(audience(&feed));
            }
            staging.feeds.insert(feed, served);
        }
        Ok(staging)
    }

    fn compile_for(
        &self,
        ids: Vec<String>,
        file: &FileRelease,
        store: &Store,
    ) -> anyhow::Result<Arc<CompiledReleases>> {
        let mut compiled = self.compiled.lock();
        let known = compiled.iter().position(|set| set.ids == ids);
        let set = match known.and_then(|index| compiled.remove(index)) {
            Some(set) => set,
            None => Arc::new(compile_anew(ids, file, store, &compiled)?),
        };
        compiled.push_front(set.clone());
        compiled.truncate(REMEMBERED);
        Ok(set)
    }
}

fn compile_anew(
    ids: Vec<String>,
    file: &FileRelease,
    store: &Store,
    earlier: &VecDeque<Arc<CompiledReleases>>,
) -> anyhow::Result<CompiledReleases> {
    let load = |id: &String| {
        let release = store.get::<Release>(id)?;
        anyhow::Ok(
            release
                .with_context(|| format!("the store lacks release {id}"))?
                .content,
        )
    };
    let releases: Vec<Content> = ids[1..].iter().map(load).collect::<Result<_, _>>()?;
    let present = &file.release.content;
    let all = releases.iter().chain([present]);
    let inspected = BTreeSet::from_iter(all.flat_map(|release| release.inspects(present)).cloned());
    let mut feeds = BTreeMap::new();
    for (feed, own) in bundles(&file.config) {
        let wanted = present.policy(&feed).unwrap_or_default();
        let compile_for = |release: &Content| {
            let policy = release.fitted(&feed, present, &inspected);
            let source = Sha256::digest(serde_json::to_vec(&policy)?).into();
            let mut known = earlier.iter().flat_map(|set| set.feeds.values().flatten());
            let known = known
                .find(|fitted| fitted.source == source)
                .map(|fitted| &fitted.waf);
            let of_routes = (policy.routes.iter()).filter_map(|route| {
                Some((policy.profiles.get(&route.profile)?, route.max_body_mb))
            });
            let limits = of_routes
                .map(|(profile, own)| redan_compiler::presets::inspect_limit(profile, own));
            anyhow::Ok(CompiledPolicy {
                source,
                waf: (Some(own).filter(|_| policy == wanted).or(known).cloned())
                    .map_or_else(|| compile(&policy), Ok)?,
                has_challenge: policy.profiles.values().any(|own| own.has_challenge()),
                has_gaps: feed == Feed::Gateway && policy.routes.len() < inspected.len(),
                inspect_limit: limits.filter(|_| policy != wanted).max().unwrap_or(0),
            })
        };
        feeds.insert(
            feed.clone(),
            releases.iter().map(compile_for).collect::<Result<_, _>>()?,
        );
    }
    Ok(CompiledReleases {
        ids,
        inspected,
        feeds,
    })
}

fn compile(policy: &Policy) -> anyhow::Result<FilterConfig> {
    let compiled = redan_compiler::recompile(policy)?;
    Ok(FilterConfig {
        bytes: compiled.bundle,
        version: compiled.version,
    })
}

/// `compared` comes with the stage's token, and whether the enforced policy is the new one.
fn wrap(
    enforced: &CompiledPolicy,
    compared: Option<(&CompiledPolicy, u64, bool)>,
    file: &FilterConfig,
) -> anyhow::Result<FilterConfig> {
    let has_gaps = enforced.has_gaps || compared.is_some_and(|(other, ..)| other.has_gaps);
    if !has_gaps && compared.is_none() {
        return Ok(enforced.waf.clone());
    }
    let staged = Staged {
        enforced: &enforced.waf.bytes,
        backstop: has_gaps.then_some(&file.bytes),
        trial: compared.map(|(other, token, enforces_new)| Trial {
            token,
            compared: &other.waf.bytes,
            enforces_new,
        }),
    };
    Ok(FilterConfig {
        bytes: staged.encode()?,
        version: enforced.waf.version,
    })
}
