//! Takes a WafPolicy's new version through the stages of its `rollout`. The stages and what decides
//! on them are those of `[rollout]`, but each policy has its own.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;

use parking_lot::Mutex;
use redan_compiler::staged::Tally;
use redan_config::text::printable;
use redan_fleet::clock;
use redan_fleet::events::Report;
use redan_fleet::rollout::{Decision, Stage, StageReport, Trial};
use redan_translate::Feed;
use redan_xds::{Node, Progress};

use super::history::{History, Version};
use super::served::Served;
use crate::cluster::Key;

/// Pods come and go, so a stage that has had no canary for this long after its time chooses again.
const CANARY_PATIENCE_SECS: u64 = 300;
/// Between two passes. A proxy must not fill the controller's memory with made-up tokens.
const MAX_OBSERVED: usize = 100_000;

/// What the proxies have reported since the last pass, by their group.
#[derive(Default)]
pub struct Observed {
    tallies: BTreeMap<(String, u64), Tally>,
    /// With their ranks.
    traps: BTreeMap<(String, u32), u64>,
}

#[derive(Default)]
pub struct Reports(Mutex<Observed>);

impl Reports {
    pub fn note(&self, report: Report<'_>) {
        let (Feed::Filter(Some(group), _), mut observed) = (report.feed, self.0.lock()) else {
            return;
        };
        if observed.tallies.len() + observed.traps.len() > MAX_OBSERVED {
            return;
        }
        for tally in report.tallies {
            let sum = observed.tallies.entry((group.clone(), tally.token));
            sum.or_insert(Tally::of(tally.token)).add(&tally);
        }
        if report.has_trapped {
            observed
                .traps
                .insert((group, report.client.rank()), clock::now());
        }
    }

    pub(super) fn take(&self) -> Observed {
        std::mem::take(&mut self.0.lock())
    }
}

/// Whether a version has yet to be judged. One that needs no judging may end a roll-out.
pub fn is_new(key: &Key, history: &mut History, version: &Rc<Version>) -> bool {
    let has_rollout = history.has_rollout();
    let record = &mut history.record;
    if record
        .live
        .as_ref()
        .is_some_and(|live| live.id == version.id)
    {
        if record.trial.take().is_some() {
            tracing::info!("{key} is back at its live version");
            history.encoded = None;
        }
        return false;
    }
    let on_trial = record.trial.as_ref().map(|(own, _)| &own.id);
    let rolled_back = record.rolled_back.as_ref().map(|(id, _)| id);
    !(has_rollout && [on_trial, rolled_back].contains(&Some(&version.id)))
}

/// A first version, and one that switches the WAF on or off, have nothing to be compared with.
pub fn adopt(key: &Key, history: &mut History, version: Rc<Version>) {
    let is_on = |own: &Version| {
        own.content
            .effective(key.kind(), None)
            .is_ok_and(|own| own.is_enabled)
    };
    let record = &mut history.record;
    // Every proxy enforces that one. To go back for the length of a trial would undo it for nothing.
    if let Some((watched, _)) = record
        .trial
        .take()
        .filter(|(_, trial)| trial.stage == Stage::Watch)
    {
        record.live = Some(watched);
    }
    let settings = history.spec.as_ref().and_then(|spec| spec.rollout);
    let settings =
        settings.filter(|_| record.live.as_deref().is_some_and(is_on) && is_on(&version));
    record.rolled_back = None;
    let stage = settings.and_then(|settings| Stage::first_after(None, &settings));
    enter(key, history, version, stage, BTreeMap::new());
}

/// Without a stage, the version becomes the live one.
fn enter(
    key: &Key,
    history: &mut History,
    version: Rc<Version>,
    stage: Option<Stage>,
    cutoffs: BTreeMap<String, u32>,
) {
    let (generation, record) = (version.generation, &mut history.record);
    tracing::info!(
        "generation {generation} of {key}: {}",
        stage.map_or("live", Stage::name)
    );
    history.encoded = None;
    match stage {
        None => (record.live, record.trial) = (Some(version), None),
        Some(stage) => {
            let trial = Trial {
                release: version.id.clone(),
                stage,
                since: clock::now(),
                token: RandomState::new().hash_one(()) >> 16 | 1,
                paused: false,
                cutoffs,
            };
            record.trial = Some((version, trial));
        }
    }
}

/// `audiences` are the groups that have the policy.
pub fn step(
    key: &Key,
    history: &mut History,
    audiences: &BTreeMap<String, &Served>,
    (nodes, observed): (&[Node], &Observed),
) {
    let settings = history.spec.as_ref().and_then(|spec| spec.rollout);
    let Some(((version, mut trial), settings)) = history.record.trial.clone().zip(settings) else {
        history.stage.1 = "a valid `rollout`".to_owned();
        return;
    };
    let report = &mut history.stage.0;
    if report.token != trial.token {
        *report = StageReport {
            token: trial.token,
            ..StageReport::default()
        };
    }
    let fault = observe(report, (key, &trial), audiences, (nodes, observed));
    let now = clock::now();
    let is_overdue = now > trial.since + trial.stage.secs(&settings) + CANARY_PATIENCE_SECS;
    let has_canary = |audience: &String, cutoff: &u32| {
        report
            .audiences
            .get(audience)
            .is_some_and(|part| part.ranks.first().is_some_and(|rank| rank <= cutoff))
    };
    let before = trial.cutoffs.clone();
    trial
        .cutoffs
        .retain(|audience, cutoff| !is_overdue || has_canary(audience, cutoff));
    trial.cutoffs = report.cutoffs(&trial, &settings);
    let changed = BTreeSet::from_iter(audiences.keys().cloned());
    match fault.map_or_else(
        || report.decision(&trial, &changed, &settings, now),
        Decision::RollBack,
    ) {
        Decision::Wait(condition) => {
            // A count that changes with each request would have the status written as often.
            history.stage.1 = match condition.split_once(' ') {
                Some((_, "s more")) => "its time to pass".to_owned(),
                Some((_, "more request" | "more requests")) => "more requests".to_owned(),
                _ => condition,
            };
            history.encoded.take_if(|_| trial.cutoffs != before);
            history.record.trial = Some((version, trial));
        }
        Decision::Advance => {
            let next = Stage::first_after(Some(trial.stage), &settings);
            history.stage.1 = "the proxies to load it".to_owned();
            enter(key, history, version, next, trial.cutoffs);
        }
        Decision::RollBack(cause) => {
            tracing::error!(
                "generation {} of {key} is rolled back, as {cause}",
                version.generation
            );
            history.record.rolled_back = Some((version.id.clone(), cause));
            (history.record.trial, history.encoded) = (None, None);
        }
    }
}

/// Brings the report up to date. Gives a cause to roll back, other than the counts, if there is one.
fn observe(
    report: &mut StageReport,
    (key, trial): (&Key, &Trial),
    audiences: &BTreeMap<String, &Served>,
    (nodes, observed): (&[Node], &Observed),
) -> Option<String> {
    let mut fault = None;
    report
        .audiences
        .retain(|audience, _| audiences.contains_key(audience));
    for (audience, served) in audiences {
        let part = report.part(audience.clone());
        observed
            .tallies
            .get(&(audience.clone(), trial.token))
            .inspect(|tally| part.tally.add(tally));
        (part.ranks, part.running, part.loading) = (BTreeSet::new(), 0, 0);
        for node in nodes
            .iter()
            .filter(|node| node.group.as_ref() == Some(audience))
        {
            let Some(version) = node.waf else { continue };
            part.ranks.insert(node.rank);
            let is_canary =
                trial.cutoffs.contains_key(audience) && served.cutoff >= Some(node.rank);
            if !is_canary && trial.stage != Stage::Watch {
                continue;
            }
            let progress = served
                .progress(version)
                .filter(|own| own.is_canary == is_canary);
            let is_running = progress.is_some_and(|own| served.has_reached(key, own));
            *if is_running {
                &mut part.running
            } else {
                &mut part.loading
            } += 1;
            if let (false, Progress::Rejected { message, .. }) = (is_running, &node.progress) {
                fault = Some(format!(
                    "{} rejected it: {:.300}",
                    node.id,
                    printable(message.trim())
                ));
            } else if is_running
                && observed.traps.get(&(audience.clone(), node.rank)) >= Some(&trial.since)
            {
                fault = Some(format!("a filter trapped on {}", node.id));
            }
        }
    }
    fault
}
