//! From a profile's rules to its program: phases, skips, and what is left after folding.

use std::cell::RefCell;

use redan_engine::seclang::{
    Control, Instruction, Program, Rule, Scalar, Source, Target, Variable,
};

use super::fold::{ConstantFolder, Fate, Foresight, Placed, has_effect, is_quiet};
use super::instructions::Layout;
use super::load::RuleList;
use super::reuse::{Names, wholly_excluded};
use super::{Compiler, RuleFacts, Strategy};
use crate::problem::At;
use crate::{Problem, Profile};

impl Compiler<'_> {
    pub(super) fn program(
        &mut self,
        at: &At,
        loaded: &RuleList,
        profile: &Profile,
    ) -> Result<(Program, Vec<RuleFacts>, Names), Problem> {
        let phases = self.place_rules(loaded)?;
        let all = || phases.iter().flatten().map(|placed| &placed.rule);
        let mut controls = all()
            .flat_map(|rule| &rule.links)
            .flat_map(|link| &link.controls);
        let has_response_body = loaded.configured.settings.response_body
            || controls.any(|c| matches!(c, Control::ResponseBody(true)));
        let reads_response_body =
            all().any(|rule| self.reads(rule).any(reads(|s| s == Source::ResponseBody)));
        let settings = self.limit_responses(&loaded.configured, profile, reads_response_body);
        // Naming the CRS does not ask for its rules on response bodies.
        if reads_response_body && !has_response_body && profile.crs.is_none() {
            let message =
                "rules on RESPONSE_BODY have no effect without \"SecResponseBodyAccess On\"";
            self.warn(at.then("rules").problem(message));
        }

        for (key, names) in super::tuning::keys(profile) {
            let mut read = all().flat_map(|rule| self.reads(rule));
            if !read.any(|target| names.iter().any(|name| target.key.is_name(name))) {
                drop(read);
                self.warn(at.then(key).problem(format!(
                    "this has no effect: no rule reads tx.{}",
                    names.join(" or tx.")
                )));
            }
        }

        let excluded = Names::from_iter(wholly_excluded(profile));
        let foldable = RefCell::new(Names::new());
        let is_excludable = |rule: &Rule| {
            let tags = rule.tags.iter().map(|tag| tag.to_ascii_lowercase());
            let names = Names::from_iter(tags.chain([rule.id.to_string()]));
            let is_excluded = !names.is_disjoint(&excluded);
            foldable.borrow_mut().extend(names);
            is_excluded
        };
        let folder = ConstantFolder {
            compiler: self,
            has_response_body,
            is_excludable: &is_excludable,
            removals: Vec::new(),
        };
        let mut fates = folder.fold(&phases);
        self.lint(loaded, &phases, &fates);
        self.check_scores(loaded, &phases, &fates);
        if self.strategy == Strategy::Plain {
            fates
                .iter_mut()
                .flatten()
                .for_each(|fate| *fate = Fate::Kept(Foresight::default()));
        }

        let mut kept = Vec::new();
        for (phase, (rules, fates)) in (1..).zip(phases.iter().zip(&mut fates)) {
            if self.strategy == Strategy::Fast {
                drop_idle(rules, fates);
            }
            let own = rules
                .iter()
                .zip(&*fates)
                .filter(|(_, fate)| matches!(fate, Fate::Kept(_)));
            kept.extend(own.map(|(placed, _)| (phase, &placed.rule)));
        }
        for (_, rule) in &kept {
            self.use_operators(rule)?;
        }
        let shares_captures =
            (kept.iter()).any(|(_, rule)| rule.uses_captures && !self.captures_first(rule));
        let mut layout = Layout {
            kept: kept.iter().map(|&(_, rule)| rule).collect(),
            // A message may show what another rule has captured.
            shares_captures: shares_captures || self.unmasked_audit,
            placements: Vec::new(),
        };
        let mut steps = <[Vec<Instruction>; 5]>::default();
        for ((rules, fates), steps) in phases.iter().zip(fates).zip(&mut steps) {
            *steps = self.instructions(rules, fates, &mut layout)?;
        }

        let any_reads = |from: u8, test: &dyn Fn(&Target) -> bool| {
            kept.iter()
                .any(|&(phase, rule)| phase >= from && self.reads(rule).any(test))
        };
        let scalar = |test: fn(Scalar) -> bool| move |t: &Target| matches!(t.variable, Variable::Scalar(s) if test(s));
        let is_xml = |target: &Target| matches!(target.variable, Variable::Xml(_));
        let program = Program {
            keeps_body: any_reads(3, &reads(Source::is_request_body))
                || any_reads(3, &is_xml)
                || any_reads(3, &scalar(Scalar::needs_body)),
            reads_response: has_response_body
                || any_reads(3, &reads(|source| source == Source::ResponseHeaders))
                || any_reads(3, &scalar(Scalar::is_of_response)),
            reads_response_body,
            shares_captures,
            judges_body_errors: kept
                .iter()
                .flat_map(|(_, rule)| &rule.links)
                .flat_map(|link| &link.targets)
                .any(scalar(|s| s == Scalar::BodyError)),
            lenses: (self.strategy == Strategy::Fast)
                .then(|| self.lenses(layout.placements.into_iter())),
            settings,
            phases: steps,
        };
        let sums = loaded.sums();
        let facts = loaded.rules().map(|words| RuleFacts {
            id: words.id.to_string(),
            tags: words
                .head
                .values("tag")
                .map(|tag| tag.text().to_ascii_lowercase())
                .collect(),
            runs: kept.iter().any(|(_, rule)| rule.id == words.id),
            acts_on_score: words.acts_on_score(),
            keeps_score: words.keeps_score(&sums),
            directive: words.head.directive.clone(),
        });
        Ok((program, facts.collect(), foldable.into_inner()))
    }

    /// Whether a rule has replaced the captures before it reads any.
    fn captures_first(&self, rule: &Rule) -> bool {
        let is_own =
            |target: &Target| target.is_capture() || matches!(target.variable, Variable::Slots(_));
        rule.links.first().is_some_and(|head| {
            let operand = self
                .operator_of(head)
                .and_then(|operator| operator.operand());
            let mut read = head
                .targets
                .iter()
                .chain(operand.into_iter().flat_map(|text| text.macros()));
            head.capture && !head.negated && !head.targets.is_empty() && !read.any(is_own)
        })
    }
}

/// Drops the rules whose only effect is to skip rules that have been dropped.
fn drop_idle(rules: &[Placed], fates: &mut [Fate]) {
    let mut next_live = rules.len();
    for (position, (Placed { rule, skip_to }, fate)) in rules.iter().zip(fates).enumerate().rev() {
        let is_idle = is_quiet(rule) && !rule.links.iter().any(has_effect);
        if is_idle && skip_to.is_none_or(|to| to <= next_live) {
            *fate = Fate::Dropped;
        }
        if !matches!(fate, Fate::Dropped) {
            next_live = position;
        }
    }
}

fn reads(test: impl Fn(Source) -> bool) -> impl Fn(&Target) -> bool {
    move |target| matches!(&target.variable, Variable::Table(sources, _) if sources.iter().any(|&s| test(s)))
}
