//! What the controller remembers of each policy.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{self, Read};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::{DeflateDecoder, DeflateEncoder};
use redan_cache_core::Purge;
use redan_config::text::hex;
use redan_fleet::rollout::{Stage, StageReport, Trial};
use redan_resources::{Content, Spec};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::plan::{Notes, Outcome, RolloutState};
use crate::cluster::{Cluster, Key, Policy};
use crate::targets::Fault;

/// Format 1 of `status.record` is this, and then a [`Record`] in JSON, deflated, in base64.
const FORMAT: &str = "1:";
const MAX_RECORD_BYTES: u64 = 8 << 20;
const MAX_WAITING_PURGES: usize = 100;

#[derive(Serialize, Deserialize)]
#[serde(from = "Stored")]
pub struct Version {
    pub generation: i64,
    pub content: Content,
    /// Equal for equal contents.
    #[serde(skip)]
    pub id: String,
    /// Of its settings and of its files, compressed.
    #[serde(skip)]
    pub sizes: [usize; 2],
    #[serde(skip)]
    pub rule_set: String,
    /// These set it apart from others of that rule set. They are known once it has been checked.
    #[serde(skip)]
    pub folded_exclusions: RefCell<Vec<String>>,
}

#[derive(Deserialize)]
struct Stored {
    generation: i64,
    content: Content,
}

impl From<Stored> for Version {
    fn from(stored: Stored) -> Self {
        Self::new(stored.generation, stored.content)
    }
}

impl Version {
    pub fn new(generation: i64, content: Content) -> Self {
        let mut settings = json!(content);
        let id = hex(&Sha256::digest(settings.to_string())[..16]);
        let sizes = [settings["files"].take(), settings].map(|part| deflate(&part).len());
        Self {
            generation,
            rule_set: content.rule_set(),
            folded_exclusions: RefCell::default(),
            content,
            id,
            sizes: [sizes[1], sizes[0]],
        }
    }
}

/// What outlasts the controller, in the policy's status.
#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    /// The last good version.
    pub live: Option<Rc<Version>>,
    pub trial: Option<(Rc<Version>, Trial)>,
    /// The id of the version that a roll-out took back, and why.
    pub rolled_back: Option<(String, String)>,
}

impl Record {
    fn encode(&self) -> String {
        FORMAT.to_owned() + &BASE64_STANDARD.encode(deflate(self))
    }

    fn decode(text: &str) -> anyhow::Result<Self> {
        let deflated =
            BASE64_STANDARD.decode(text.strip_prefix(FORMAT).context("it has a newer format")?)?;
        let json = DeflateDecoder::new(&deflated[..]).take(MAX_RECORD_BYTES);
        Ok(serde_json::from_reader(io::BufReader::new(json))?)
    }

    pub fn versions(&self) -> impl Iterator<Item = &Rc<Version>> {
        self.live
            .iter()
            .chain(self.trial.iter().map(|(version, _)| version))
    }
}

fn deflate(value: &impl Serialize) -> Vec<u8> {
    let (json, mut deflated) = (serde_json::to_vec(value).unwrap_or_default(), Vec::new());
    // Neither side is a file.
    _ = DeflateEncoder::new(&json[..], Compression::default()).read_to_end(&mut deflated);
    deflated
}

/// What the resource and its ConfigMaps say now.
pub struct Candidate {
    /// The revisions of those ConfigMaps.
    pub revisions: Vec<Option<String>>,
    pub version: Result<Rc<Version>, Fault>,
}

#[derive(Default)]
pub struct History {
    pub uid: String,
    pub generation: i64,
    /// The last one that could be read, whether or not it was taken up.
    pub spec: Option<Spec>,
    pub spec_fault: Option<Fault>,
    pub candidate: Option<Candidate>,
    pub is_queued: bool,
    pub fault: Option<Fault>,
    pub record: Record,
    /// Whoever changes `record` empties this.
    pub encoded: Option<Arc<str>>,
    /// What the proxies have said of the stage under way, and what it waits for.
    pub stage: (StageReport, String),
    /// The generation whose `purge` was last looked at, and a hash of that.
    purged: (i64, String),
    /// Those that no cache has been given yet.
    pub purges: Vec<Purge>,
}

impl History {
    fn new(key: &Key, policy: &Policy) -> Self {
        let stored = policy.status["record"]
            .as_str()
            .map(Record::decode)
            .transpose();
        let record =
            stored.inspect_err(|error| tracing::warn!("the record of {key} is ignored: {error:#}"));
        let purged = policy.status["purged"]
            .as_str()
            .and_then(|text| text.split_once(' '));
        let purged =
            purged.and_then(|(generation, hash)| Some((generation.parse().ok()?, hash.to_owned())));
        Self {
            uid: policy.uid.clone(),
            record: record.ok().flatten().unwrap_or_default(),
            purged: purged.unwrap_or_default(),
            ..Self::default()
        }
    }

    fn read(&mut self, key: &Key, policy: &Policy) {
        let is_next = policy.generation <= self.generation.max(self.purged.0) + 1;
        (self.generation, self.candidate) = (policy.generation, None);
        let spec = Spec::parse(key.kind(), &policy.spec);
        // A generation that went by unseen may have asked for any purge.
        self.purges.extend((!is_next).then_some(Purge::All));
        self.spec_fault = spec.as_ref().err().map(Fault::invalid);
        if let Ok(spec) = spec {
            let hash = hex(&Sha256::digest(json!(spec.purge).to_string())[..8]);
            let request = spec.purge.as_ref().filter(|_| hash != self.purged.1);
            self.purges
                .extend(request.into_iter().flat_map(|request| request.purges()));
            (self.purged, self.spec) = ((policy.generation, hash), Some(spec));
        }
    }

    pub fn has_rollout(&self) -> bool {
        self.spec
            .as_ref()
            .is_some_and(|spec| spec.rollout.is_some())
    }

    fn rollout(&self) -> Option<RolloutState> {
        let candidate = self
            .candidate
            .as_ref()
            .and_then(|own| own.version.as_ref().ok());
        if let Some((id, cause)) = &self.record.rolled_back
            && candidate.is_some_and(|candidate| candidate.id == *id)
        {
            let message = format!(
                "this version was rolled back, as {cause}; change it, or remove `rollout` to enforce it at once"
            );
            return Some(RolloutState {
                reason: "RolledBack",
                message,
                is_everywhere: false,
            });
        }
        let stage = self.record.trial.as_ref()?.1.stage;
        Some(RolloutState {
            reason: match stage {
                Stage::Shadow => "RolloutShadow",
                Stage::Share => "RolloutShare",
                Stage::Watch => "RolloutWatch",
            },
            message: format!(
                "the roll-out is in its {} stage, and waits for {}",
                stage.name(),
                self.stage.1
            ),
            is_everywhere: stage == Stage::Watch,
        })
    }
}

#[derive(Default)]
pub struct Histories(pub BTreeMap<Key, History>);

impl Histories {
    pub fn follow(&mut self, cluster: &Cluster) {
        (self.0).retain(|key, own| {
            cluster
                .policies
                .get(key)
                .is_some_and(|policy| policy.uid == own.uid)
        });
        for (key, policy) in cluster.policies.iter() {
            let history = (self.0.entry(key.clone())).or_insert_with(|| History::new(key, policy));
            if history.generation != policy.generation {
                history.read(key, policy);
            }
        }
    }

    /// Ends a pass.
    pub fn outcomes(
        &mut self,
        mut places: BTreeMap<Key, BTreeMap<Key, Option<Fault>>>,
        mut notes: Notes,
    ) -> BTreeMap<Key, Outcome> {
        let outcome = |(key, history): (&Key, &mut History)| {
            // Only a policy that is part of some filter has notes.
            if notes.contains_key(key) {
                history.purges.clear();
            } else if history.purges.len() > MAX_WAITING_PURGES {
                history.purges = vec![Purge::All];
            }
            let (generation, hash) = &history.purged;
            let outcome = Outcome {
                uid: history.uid.clone(),
                generation: history.generation,
                is_queued: history.is_queued,
                fault: history.fault.clone(),
                places: places.remove(key).unwrap_or_default(),
                notes: notes.remove(key).unwrap_or_default(),
                live: history.record.live.as_ref().map(|live| live.generation),
                rollout: history.rollout(),
                purged: (key.kind() == redan_resources::Kind::Cache)
                    .then(|| format!("{generation} {hash}")),
                record: (history
                    .encoded
                    .get_or_insert_with(|| history.record.encode().into()))
                .clone(),
            };
            (key.clone(), outcome)
        };
        self.0.iter_mut().map(outcome).collect()
    }
}

#[cfg(test)]
mod tests {
    use redan_resources::{Kind, Settings};

    use super::*;

    #[test]
    fn a_record_of_format_1_opens_whole() {
        let stored = |status| {
            let settings = json!({"block_status": status, "rules": ["a/mine.conf"]});
            let files = json!({"a/mine.conf": "SecRuleEngine On"});
            json!({"generation": status, "content": {"settings": settings, "may_loosen": ["presets"], "files": files}})
        };
        let trial = json!({"release": "r", "stage": "share", "since": 5, "token": 7, "paused": false, "cutoffs": {"g": 9}});
        let json = json!({"live": stored(410), "trial": [stored(411), trial], "rolled_back": ["id", "why"]});
        let text = BASE64_STANDARD.encode(deflate(&json));
        let record = Record::decode(&format!("1:{text}")).unwrap();
        assert_eq!(json!(Record::decode(&record.encode()).unwrap()), json);
        let live = record.live.unwrap().content.effective(Kind::Waf, None);
        let Settings::Waf { profile, .. } = live.unwrap().settings else {
            panic!("it is a WafPolicy");
        };
        assert_eq!(json!(profile)["block_status"], 410);
        assert!(Record::decode(&format!("2:{text}")).is_err());
    }
}
