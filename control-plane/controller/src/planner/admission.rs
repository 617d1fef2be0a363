//! Decides whether a policy's new version takes the place of its last good one.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use redan_resources::Kind;

use super::budget::Budget;
use super::checks::Checks;
use super::history::{Histories, History, Version};
use super::{rollout, sources};
use crate::cluster::{Api, Cluster, Key};
use crate::targets::{Fault, Targets};

/// A pass leaves further versions to the next, so that a flood of them delays no small edit for long.
const SLICE: Duration = Duration::from_millis(300);

pub struct Admission {
    api: Api,
    budgets: BTreeMap<(Key, Kind), Budget>,
    has_failed_reads: bool,
    has_passed: bool,
}

impl Admission {
    pub fn new(api: Api) -> Self {
        Self {
            api,
            budgets: BTreeMap::new(),
            has_failed_reads: false,
            has_passed: false,
        }
    }

    pub fn has_failed_reads(&self) -> bool {
        self.has_failed_reads
    }

    pub fn budget(&mut self, ancestor: &Key, kind: Kind) -> &mut Budget {
        (self.budgets.entry((ancestor.clone(), kind))).or_insert_with(|| Budget::of(ancestor))
    }

    pub fn take_up(
        &mut self,
        cluster: &Cluster,
        targets: &Targets,
        histories: &mut Histories,
        checks: &mut Checks,
    ) {
        self.budgets
            .retain(|(ancestor, _), _| targets.ancestors.contains_key(ancestor));
        let is_first = !self.has_passed;
        for (key, history) in histories.0.iter().filter(|_| is_first) {
            // After a start, those that were enforced before keep their room.
            for (ancestor, _) in targets.attachments(key) {
                _ = self
                    .budget(ancestor, key.kind())
                    .reserve(key, history.record.versions());
            }
        }
        self.has_failed_reads = false;
        let mut new = Vec::new();
        for (key, history) in &mut histories.0 {
            if let Some(version) = self.candidate(cluster, key, history) {
                let is_baseline =
                    (targets.attachments(key)).any(|(_, own)| own.baseline.as_ref() == Some(key));
                new.push((
                    !is_baseline,
                    version.sizes.iter().sum::<usize>(),
                    key.clone(),
                    version,
                ));
            }
        }
        // The others are checked against the baselines.
        new.sort_by_key(|&(is_of_route, size, ..)| (is_of_route, size));
        let end = Instant::now() + SLICE;
        for (.., key, version) in new {
            let is_queued = self.has_passed && Instant::now() > end;
            let verdict =
                (!is_queued).then(|| self.judge(&key, &version, (targets, histories), checks));
            let Some(history) = histories.0.get_mut(&key) else {
                continue;
            };
            history.is_queued = is_queued;
            match verdict {
                Some(Err(fault)) => history.fault = Some(fault),
                // Until it has an ancestor, nobody knows under which baseline it is valid.
                Some(Ok(())) if targets.attachments(&key).next().is_some() => {
                    rollout::adopt(&key, history, version);
                    for (ancestor, _) in targets.attachments(&key) {
                        _ = self
                            .budget(ancestor, key.kind())
                            .reserve(&key, history.record.versions());
                    }
                }
                _ => {}
            }
        }
        self.has_passed = true;
    }

    /// The policy's present version, if that is sound as far as it goes, and new.
    fn candidate(
        &mut self,
        cluster: &Cluster,
        key: &Key,
        history: &mut History,
    ) -> Option<Rc<Version>> {
        (history.is_queued, history.fault) = (false, history.spec_fault.clone());
        let spec = history.spec.as_ref().filter(|_| history.fault.is_none())?;
        let revisions = sources::revisions(cluster, key, spec);
        if history
            .candidate
            .as_ref()
            .is_none_or(|own| own.revisions != revisions)
        {
            // One timeout a pass is enough.
            let is_hopeless = self.has_failed_reads && !revisions.is_empty();
            let read = || sources::read(&self.api, cluster, (key, history.generation), spec);
            match (!is_hopeless)
                .then(read)
                .unwrap_or(Err(anyhow::anyhow!("its ConfigMaps are yet to be read")))
            {
                Ok(candidate) => history.candidate = Some(candidate),
                Err(error) => {
                    self.has_failed_reads = true;
                    history.fault = Some(Fault::new("Pending", format!("{error:#}")));
                    return None;
                }
            }
        }
        match history.candidate.as_ref()?.version.clone() {
            Ok(version) => rollout::is_new(key, history, &version).then_some(version),
            Err(fault) => {
                history.fault = Some(fault);
                None
            }
        }
    }

    /// A version must be good wherever its policy counts.
    fn judge(
        &mut self,
        key: &Key,
        version: &Rc<Version>,
        (targets, histories): (&Targets, &Histories),
        checks: &mut Checks,
    ) -> Result<(), Fault> {
        let history = histories.0.get(key);
        let places = Vec::from_iter(targets.attachments(key));
        let is_baseline = places
            .iter()
            .any(|(_, own)| own.baseline.as_ref() == Some(key));
        if let Some(name) = history.and_then(|own| own.spec.as_ref()?.gateway_key())
            && !is_baseline
            && !places.is_empty()
        {
            return Err(Fault::invalid(format!(
                "`{name}` is for a Gateway's policy"
            )));
        }
        if places.is_empty() {
            checks.check(key, key.kind(), None, version)?;
        }
        for (ancestor, layout) in places {
            let kept =
                history.and_then(|own| own.record.live.as_ref().filter(|_| own.has_rollout()));
            let budget = self.budget(ancestor, key.kind());
            let has_room = || budget.has_room(key, kept.into_iter().chain([version]));
            has_room()?;
            let baseline = layout.baseline.as_ref().filter(|baseline| *baseline != key);
            let newest = baseline.and_then(|own| histories.0.get(own)?.record.versions().last());
            let checked = checks.check(ancestor, key.kind(), newest, version);
            // What is left without the forbidden keys may fail for that very reason.
            let forbidden = version
                .content
                .effective(key.kind(), newest.map(|own| &own.content));
            if let Some((baseline, effective)) = baseline.zip(forbidden.ok()) {
                super::members::permitted(baseline, &effective)?;
            }
            checked?;
            // Only the check has shown whether its exclusions need a rule set of their own.
            has_room().inspect_err(|_| checks.compilers.renew(ancestor))?;
        }
        Ok(())
    }
}
