//! From the state of the roll-out to the WAF's configuration for each node.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use anyhow::Context;
use redan_compiler::staged::{Staged, Trial};

use super::Edition;
use super::release::{Release, audience, bundles};
use super::state::{Stage, State};
use crate::config::FilterConfig;
use crate::locked;
use crate::store::Store;
use crate::xds::Feed;

/// The live release and the one on trial, each for the two files that may be in force.
const REMEMBERED: usize = 4;

/// What nodes get in place of the file's own policies.
#[derive(Default)]
pub struct Staging {
    pub feeds: BTreeMap<Feed, Served>,
    /// The most of a body that any of the gateway's policies holds.
    pub inspect_limit: u64,
}

pub struct Served {
    pub waf: FilterConfig,
    /// The stage's token, if every node takes part.
    pub trial: Option<u64>,
    pub canary: Option<ForCanaries>,
}

pub struct ForCanaries {
    pub waf: FilterConfig,
    pub token: u64,
    pub cutoff: u32,
}

/// A release's policy, compiled for a file's routes.
struct Fitted {
    waf: FilterConfig,
    /// Some of those routes have profiles that the release lacks.
    has_gaps: bool,
    inspect_limit: u64,
}

type Fittings = Arc<BTreeMap<Feed, Fitted>>;

#[derive(Default)]
pub struct Stager {
    /// By the ids of the release and of the file. The latest is first.
    compiled: Mutex<VecDeque<([String; 2], Fittings)>>,
}

impl Stager {
    pub fn stage(&self, state: &State, file: &Edition, store: &Store) -> anyhow::Result<Staging> {
        let mut staging = Staging::default();
        let Some(live) = &state.live else {
            return Ok(staging);
        };
        let live = self.fit(live, file, store)?;
        let on_trial = (state.trial.as_ref())
            .map(|trial| anyhow::Ok((trial, self.fit(&trial.release, file, store)?)))
            .transpose()?;
        for (feed, own) in bundles(&file.config) {
            let old = &live[&feed];
            let new = on_trial
                .as_ref()
                .map(|(trial, fitted)| (*trial, &fitted[&feed]));
            let new = new.filter(|(_, new)| new.waf.version != old.waf.version);
            let both = [Some(old), new.map(|(_, new)| new)].into_iter().flatten();
            if feed == Feed::Gateway {
                staging.inspect_limit = both.map(|fitted| fitted.inspect_limit).max().unwrap_or(0);
            }
            let mut served = Served {
                waf: wrap(old, None, own)?,
                trial: None,
                canary: None,
            };
            if let Some((trial, new)) = new {
                let (token, enforces_new) = (trial.token, trial.stage != Stage::Shadow);
                let (enforced, compared) = if enforces_new { (new, old) } else { (old, new) };
                if let Some(&cutoff) = trial.cutoffs.get(&audience(&feed)) {
                    let waf = wrap(enforced, Some((compared, token, enforces_new)), own)?;
                    served.canary = Some(ForCanaries { waf, token, cutoff });
                }
                if trial.stage == Stage::Watch {
                    (served.waf, served.trial) = (wrap(new, None, own)?, Some(token));
                }
            }
            staging.feeds.insert(feed, served);
        }
        Ok(staging)
    }

    fn fit(&self, id: &str, file: &Edition, store: &Store) -> anyhow::Result<Fittings> {
        let (key, mut compiled) = ([id.to_owned(), file.id.clone()], locked(&self.compiled));
        let known = compiled.iter().position(|(own, _)| *own == key);
        let fittings = match known.and_then(|index| compiled.remove(index)) {
            Some((_, fittings)) => fittings,
            None => compile(id, file, store).with_context(|| {
                format!("cannot serve release {id}; without [rollout], the file's policy is served")
            })?,
        };
        compiled.push_front((key, fittings.clone()));
        compiled.truncate(REMEMBERED);
        Ok(fittings)
    }
}

fn compile(id: &str, file: &Edition, store: &Store) -> anyhow::Result<Fittings> {
    let release = store.get::<Release>(id)?.context("the store lacks it")?;
    let mut fittings = BTreeMap::new();
    for (feed, own) in bundles(&file.config) {
        let wanted = file.release.content.policy(&feed).unwrap_or_default();
        let policy = release.content.fitted(&feed, &wanted);
        let waf = match policy == wanted {
            true => own.clone(),
            false => redan_compiler::compile(&policy).map(|compiled| FilterConfig {
                bytes: compiled.bundle,
                version: compiled.version,
            })?,
        };
        let limits = policy
            .profiles
            .values()
            .map(|profile| profile.inspect_limit());
        let fitted = Fitted {
            waf,
            has_gaps: policy.routes.len() < wanted.routes.len(),
            inspect_limit: limits.filter(|_| policy != wanted).max().unwrap_or(0),
        };
        fittings.insert(feed, fitted);
    }
    Ok(Arc::new(fittings))
}

/// `compared` comes with the stage's token, and whether the enforced policy is the new one.
fn wrap(
    enforced: &Fitted,
    compared: Option<(&Fitted, u64, bool)>,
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
