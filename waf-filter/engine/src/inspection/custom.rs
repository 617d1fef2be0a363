//! The profile's custom rules, and what its route and presets say of a request's body.

use super::Inspection;
use crate::condition::{Match, Subject};
use crate::exclusion::Exclusions;
use crate::finding::Finding;
use crate::plan::{Challenge, CustomRule, Effect};

impl Inspection {
    pub(super) fn run_custom_rules(&mut self) {
        let profile = self.chosen.profile();
        if profile.custom_rules.is_empty() {
            return;
        }
        let subject = Subject::new(&self.request, &*self.host);
        let exclusions = Exclusions::new(&profile.exclusions, &self.request, &*self.host);
        for rule in &profile.custom_rules {
            if self.findings.refusal.is_some() {
                break;
            }
            let is_met = matches!((rule.effect, self.proof), (Effect::Challenge(own), Some(proof)) if own.is_met_by(proof));
            if is_met || rule.scope.test(&subject) == Match::No {
                continue;
            }
            let names = |name: &str| name == rule.name || name == CustomRule::CATEGORY;
            if let Some(exclusion) = exclusions.covering(None, |own| own.names(names)) {
                self.findings.evidence.excuse(&rule.name, None, exclusion);
                continue;
            }
            let is_about_score = rule.scope.when.anomaly_above.is_some();
            let cause = self.request.anomaly.as_deref().filter(|_| is_about_score);
            let cause = cause.cloned().unwrap_or_default();
            self.findings.add(Finding {
                rule: rule.name.clone(),
                category: CustomRule::CATEGORY.to_owned(),
                field: cause.field,
                detail: cause.reason,
                message: String::new(),
            });
            match rule.effect {
                Effect::Log => {}
                Effect::Block(status) => self.findings.refuse(status, None),
                Effect::Challenge(own) => self.due_challenge = Some(own),
            }
        }
    }

    /// Call it after the other rules. A block wins, so that an attack still counts against its client.
    pub fn challenge(&mut self) {
        if let Some(challenge) = self.due_challenge.take()
            && self.findings.refusal.is_none()
            && !(self.findings.is_shadow() && self.findings.held_back.is_some())
        {
            self.findings.refuse(Challenge::STATUS, None);
            self.findings.challenge = Some(challenge);
        }
    }

    /// The route's word counts before that of a preset.
    pub(super) fn settle_body_limits(&mut self) {
        let (profile, mut bodies) = (self.chosen.profile(), self.chosen.binding().bodies);
        let subject = Subject::new(&self.request, &*self.host);
        for rule in &profile.body_rules {
            if rule.scope.test(&subject) == Match::Yes {
                bodies.are_files |= rule.bodies.are_files;
                bodies.max_len = bodies.max_len.or(rule.bodies.max_len);
            }
        }
        // The other parts of a form with files are fields all the same.
        let content_type = self.request.header("content-type").unwrap_or_default();
        let start = content_type.trim_ascii_start().get(..19);
        let is_form = start.is_some_and(|s| s.eq_ignore_ascii_case(b"multipart/form-data"));
        self.request.is_file = bodies.are_files && !is_form;
        if let Some(max_len) = bodies.max_len {
            self.max_body = max_len;
            self.inspect_limit = max_len.min(profile.inspect_ceiling.into()) as usize;
        }
    }
}
