//! What a rule does when it matches.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::collections::{OpenCollection, Record};
use super::evaluate::Evaluator;
use crate::seclang::{
    Action, Change, Collection, Control, Disruption, Mode, Place, Rule, Target, Text, Value,
    Variable,
};

/// A variable that a rule appends to for each match stops growing here, or the copying would be
/// quadratic. What it then lacks could hide an attack, so the request is refused.
const MAX_APPENDED: usize = 64 << 10;

impl Evaluator<'_> {
    /// Runs a link's actions for one value that matched.
    pub(super) fn act(&mut self, rule: &Rule, actions: &[Action]) {
        for action in actions {
            match action {
                Action::Set(place, change) => self.set(rule, place, change),
                Action::Expire(collection, name, seconds) => {
                    let name = self.name(rule, name);
                    let seconds = self.expand(rule, seconds).number().max(0) as u64;
                    self.update(*collection, |record, now| {
                        record.expire(&name, now + seconds)
                    });
                }
                Action::Open(collection, key) => {
                    let application = &self.program.settings.web_app_id;
                    let owner = [&*self.chosen.profile().tenant, application];
                    let open = OpenCollection::new(*collection, owner, self.expand(rule, key));
                    self.state
                        .collections
                        .retain(|other| other.collection != *collection);
                    self.state.collections.push(open);
                }
            }
        }
    }

    fn set(&mut self, rule: &Rule, place: &Place, change: &Change) {
        let is_own = |target: &Target| matches!((place, &target.variable), (Place::Slot(a), Variable::Slot(b)) if a == b);
        let limit = match change
            .operand()
            .is_some_and(|text| text.macros().any(is_own))
        {
            true => MAX_APPENDED,
            false => Text::MAX_LEN,
        };
        let expand = |text: &Text| text.expand(limit, |target| self.first(rule, target));
        let operand = change.operand().map(expand).unwrap_or_default();
        self.scratch.has_overflowed |= matches!(&operand, Value::Text(text) if text.len() >= limit);
        let slot = match place {
            Place::Slot(slot) => *slot as usize,
            Place::Stored(collection, name) => {
                let name = self.name(rule, name);
                let changed = |old: &Value| change.apply(old, operand.clone());
                return self.update(*collection, |record, _| record.set(&name, changed));
            }
            Place::Named(name) => {
                let name = self.name(rule, name);
                let Some(slot) = self.book.slot(&name) else {
                    let value = self.state.named.entry(name).or_default();
                    *value = change.apply(value, operand);
                    return;
                };
                slot
            }
        };
        self.state.set_slot(
            slot,
            change.apply(self.state.slot(self.book, slot as u32), operand),
        );
    }

    /// A variable's name, in lower case.
    fn name(&self, rule: &Rule, name: &Text) -> Arc<[u8]> {
        match self.expand(rule, name) {
            Value::Text(name) if !name.iter().any(u8::is_ascii_uppercase) => name,
            other => other.bytes().to_ascii_lowercase().into(),
        }
    }

    fn update(&mut self, collection: Collection, change: impl Fn(&mut Record, u64)) {
        if let Some(open) = self
            .state
            .collections
            .iter_mut()
            .find(|o| o.collection == collection)
        {
            open.update(self.host, self.program.settings.collection_timeout, change);
        }
    }

    /// Finishes a rule whose whole chain matched. It breaks if the phase ends here.
    pub(super) fn conclude(&mut self, rule: &Rule) -> ControlFlow<()> {
        for control in rule.links.iter().flat_map(|link| &link.controls) {
            match control {
                Control::Mode(mode) => self.state.mode = *mode,
                Control::RequestBody(access) => self.state.request_body = *access,
                Control::ResponseBody(access) => self.state.response_body = *access,
                Control::Processor(processor) => self.state.processor = Some(*processor),
                Control::Remove(removal) => self.state.removals.push(Arc::clone(removal)),
            }
        }
        if let Some(severity) = rule.severity {
            self.state.highest_severity = self.state.highest_severity.min(severity);
        }
        let was_reported =
            matches!(rule.links.as_slice(), [only] if rule.logs && !only.targets.is_empty());
        if rule.is_reported() && !was_reported {
            self.report(rule, 0);
        }

        // The response has gone by the last phase.
        let enforced = self.state.mode == Mode::On && self.phase < 5;
        let (status, location) = match &rule.disruption {
            Disruption::Allow { through } if enforced => {
                self.state.allowed_through = *through;
                return ControlFlow::Break(());
            }
            Disruption::Deny(status) if self.phase < 5 => (*status, None),
            Disruption::Redirect(status, url) if self.phase < 5 => {
                (*status, Some(self.expand(rule, url)))
            }
            _ => return ControlFlow::Continue(()),
        };
        if !enforced || self.findings.is_shadow() {
            self.findings.would_refuse(status);
            return ControlFlow::Continue(());
        }
        self.findings
            .refuse(status, location.map(|url| url.bytes().into_owned()));
        ControlFlow::Break(())
    }
}
