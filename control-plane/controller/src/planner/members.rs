//! The policies of one kind that an ancestor's filter is composed of.

use std::rc::Rc;

use redan_resources::{Effective, Settings};

use super::budget::Budget;
use super::checks::{Checked, Checks};
use super::history::{Histories, History, Version};
use super::plan::Notes;
use crate::cluster::Key;
use crate::targets::{Fault, Layout};

pub type Member<'a> = (&'a Key, &'a History);

/// Only those that have a good version, and room for it.
pub struct Members<'a> {
    pub ancestor: &'a Key,
    pub layout: &'a Layout,
    pub baseline: Option<Member<'a>>,
    pub of_routes: Vec<Member<'a>>,
    pub checks: &'a mut Checks,
    /// By policy.
    pub faults: Vec<(Key, Fault)>,
    pub notes: Notes,
}

impl<'a> Members<'a> {
    pub fn new(
        ancestor: &'a Key,
        layout: &'a Layout,
        (histories, budget): (&'a Histories, &mut Budget),
        checks: &'a mut Checks,
    ) -> Self {
        budget
            .retain(|key| layout.baseline.as_ref() == Some(key) || layout.of_routes.contains(key));
        let mut faults = Vec::new();
        let mut member = |key: &'a Key| {
            let history = histories
                .0
                .get(key)
                .filter(|own| own.record.live.is_some())?;
            let reserved = budget.reserve(key, history.record.versions());
            reserved
                .map_err(|fault| faults.push((key.clone(), fault)))
                .ok()?;
            Some((key, history))
        };
        Self {
            baseline: layout.baseline.as_ref().and_then(&mut member),
            of_routes: layout.of_routes.iter().filter_map(member).collect(),
            ancestor,
            layout,
            checks,
            faults,
            notes: Notes::new(),
        }
    }

    /// A baseline may have changed since the policy was taken up. It then wins: the policy loses the
    /// keys that are now forbidden, or all if the two no longer compile together.
    pub fn check(
        &mut self,
        policy: &Key,
        baseline: Option<&Rc<Version>>,
        own: &Rc<Version>,
    ) -> Option<Rc<Checked>> {
        let checked = self
            .checks
            .check(self.ancestor, policy.kind(), baseline, own);
        let checked = checked
            .map_err(|fault| self.faults.push((policy.clone(), fault)))
            .ok()?;
        if let Some((key, _)) = self.baseline
            && let Err(fault) = permitted(key, &checked.effective)
        {
            self.faults.push((policy.clone(), fault));
        }
        let notes = self.notes.entry(policy.clone()).or_default();
        // The baseline's owner gets the baseline's warnings.
        let theirs = baseline.and_then(|version| {
            self.checks
                .check(self.ancestor, policy.kind(), None, version)
                .ok()
        });
        let is_own = |text: &&String| {
            !text.starts_with("the Gateway's")
                && theirs
                    .as_ref()
                    .is_none_or(|own| !own.warnings.contains(text))
        };
        notes.extend(
            checked
                .warnings
                .iter()
                .filter(is_own)
                .map(|text| format!("warning: {text}")),
        );
        notes.extend(match checked.effective.settings {
            _ if !checked.effective.is_enabled => Some("it switches the filter off".to_owned()),
            Settings::Waf { shadow: true, .. } => {
                Some("it is in shadow mode, and blocks nothing".to_owned())
            }
            _ => None,
        });
        Some(checked)
    }
}

pub fn permitted(baseline: &Key, effective: &Effective) -> Result<(), Fault> {
    let keys = effective.forbidden.join("`, `");
    match keys.is_empty() {
        true => Ok(()),
        false => Err(Fault::new(
            "NotPermitted",
            format!("`{keys}` would loosen {baseline}, whose `mayLoosen` does not allow that"),
        )),
    }
}
