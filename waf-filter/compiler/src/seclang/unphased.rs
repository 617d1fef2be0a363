//! Where a rule runs that names no phase.
//!
//! ModSecurity 3 runs it in phase 1, where it can open a collection or exempt a request before other
//! rules. ModSecurity 2 runs it in phase 2, where it sees the body. A file may have been written for
//! either, so here it runs in phase 1, in phase 2 if it depends on what that brings, or in both.

use std::collections::BTreeMap;

use redan_engine::seclang::{
    Action, Change, Control, Disruption, Link, Mode, Rule, Scalar, Target, Variable,
};

use super::Compiler;
use super::actions::Draft;
use super::stores::{Store, Stores, Writes, refuses};

/// One rule, compiled for each phase that it runs in.
#[allow(
    clippy::large_enum_variant,
    reason = "one for each rule, while a policy compiles"
)]
pub enum Drafts {
    Phased(Draft),
    Unphased {
        early: Option<Draft>,
        late: Option<Draft>,
    },
}

/// What the rules so far do in phase 2.
#[derive(Default)]
struct Earlier {
    assigned: Stores,
    written: Stores,
    /// One without a phase may refuse a request, so a later one must not let it off in phase 1.
    refuses: bool,
    /// One without a phase may let a request off, so a later one must not refuse it in phase 1.
    steers: bool,
}

/// For each variable, the position of the last rule with `phase:1` that reads it, or assigns to it.
#[derive(Default)]
struct PhaseOne {
    reads: BTreeMap<Store, usize>,
    assigns: BTreeMap<Store, usize>,
}

impl Compiler<'_> {
    /// Leaves each rule without a phase the drafts that it needs.
    pub(super) fn choose_phases(&self, rules: &mut [Drafts]) {
        if rules.iter().all(|rule| matches!(rule, Drafts::Phased(_))) {
            return;
        }
        let mut first = PhaseOne::default();
        for (position, drafts) in rules.iter().enumerate() {
            if let Drafts::Phased(Draft { rule, phase: 1, .. }) = drafts {
                let here = |store| (store, position);
                first
                    .reads
                    .extend(self.stores_read(rule).into_iter().map(here));
                first
                    .assigns
                    .extend(Writes::of(rule).assigned.into_iter().map(here));
            }
        }
        let mut earlier = Earlier::default();
        for (position, drafts) in rules.iter_mut().enumerate() {
            let late = match drafts {
                Drafts::Phased(draft) => Some(&*draft).filter(|draft| draft.phase == 2),
                Drafts::Unphased { early, late } => {
                    self.choose(early, late, (&first, position), &mut earlier);
                    late.as_ref()
                }
            };
            let writes = late
                .map(|draft| Writes::of(&draft.rule))
                .unwrap_or_default();
            earlier.written.extend(writes.all());
            earlier.assigned.extend(writes.assigned);
        }
    }

    fn choose(
        &self,
        early: &mut Option<Draft>,
        late: &mut Option<Draft>,
        (first, position): (&PhaseOne, usize),
        earlier: &mut Earlier,
    ) {
        let Some(Draft { rule, skip, .. }) = late.as_ref() else {
            return;
        };
        let follows = |last: &BTreeMap<Store, usize>, store| last.get(store) > Some(&position);
        let writes = Writes::of(rule);
        let (refuses, counts) = (refuses(rule), !writes.added_to.is_empty());
        let has_controls = rule.links.iter().any(|link| !link.controls.is_empty());
        let allows = matches!(rule.disruption, Disruption::Allow { .. });
        let steers = allows || has_controls || skip.is_some();

        let reads_body = self.reads(rule).any(reads_body);
        let reads_late = !self.stores_read(rule).is_disjoint(&earlier.written);
        let is_undone = writes.all().any(|store| earlier.assigned.contains(store))
            || !writes.assigned.is_disjoint(&earlier.written)
            || writes
                .added_to
                .iter()
                .any(|store| follows(&first.assigns, store));
        let is_late =
            reads_body || reads_late || is_undone || (earlier.steers && (refuses || counts));
        let feeds_phase_one = !is_undone && writes.all().any(|store| follows(&first.reads, store));
        let runs_early = match () {
            () if rule.links.iter().any(needs_body) => false,
            () if !is_late => true,
            () if refuses => !reads_late && !earlier.steers,
            () if reads_late => feeds_phase_one,
            () => !counts || feeds_phase_one || steers,
        };
        let ends_phase = skip.is_some()
            || matches!(&*early, Some(draft) if matches!(draft.rule.disruption, Disruption::Allow { through: 1 }));

        early.take_if(|_| !runs_early);
        let is_put_off = earlier.refuses && early.as_mut().is_some_and(put_off_exemption);
        late.take_if(|_| runs_early && !(is_late || ends_phase || is_put_off));
        if let Some(late) = late.as_mut().filter(|_| runs_early) {
            avoid_repeats(
                &mut late.rule,
                counts && !is_undone && !(steers && reads_body),
                reads_body,
            );
        }
        earlier.refuses |= refuses && late.is_some();
        earlier.steers |= steers && is_late;
    }
}

fn reads_body(target: &Target) -> bool {
    match &target.variable {
        Variable::Table(sources, _) => sources.iter().any(|source| source.first_phase() > 1),
        Variable::Xml(_) => true,
        Variable::Scalar(scalar) => {
            scalar.needs_body()
                || scalar.is_of_response()
                || matches!(
                    scalar,
                    Scalar::FilesSize
                        | Scalar::BodyLength
                        | Scalar::RequestLength
                        | Scalar::BodyError
                        | Scalar::BodyErrorMessage
                        | Scalar::BodyTooLarge
                        | Scalar::Multipart(_)
                )
        }
        _ => false,
    }
}

/// Whether it cannot match before the body, or would take the body's absence for a fact.
fn needs_body(link: &Link) -> bool {
    let has_head = |target: &Target| match &target.variable {
        Variable::Table(sources, _) => sources.iter().any(|source| source.first_phase() == 1),
        _ => !reads_body(target),
    };
    let measures = |target: &Target| {
        reads_body(target) && (target.count || matches!(target.variable, Variable::Scalar(_)))
    };
    link.targets.iter().any(measures)
        || (!link.targets.is_empty() && !link.targets.iter().any(has_head))
}

/// Makes an exemption of the whole request end only phase 1, and says whether there was one.
fn put_off_exemption(early: &mut Draft) -> bool {
    let rule = &mut early.rule;
    let mut exempts = matches!(rule.disruption, Disruption::Allow { .. });
    for link in &mut rule.links {
        let is_off = |control: &mut Control| matches!(control, Control::Mode(Mode::Off));
        exempts |= link.controls.extract_if(.., is_off).count() > 0;
    }
    if exempts && !refuses(rule) {
        rule.disruption = Disruption::Allow { through: 1 };
    }
    exempts
}

/// For the second run of a rule. With `has_counted`, what the first has added still stands.
fn avoid_repeats(rule: &mut Rule, has_counted: bool, has_more_to_read: bool) {
    let is_alone = rule.links.len() == 1;
    let only_counts = matches!(rule.disruption, Disruption::Pass);
    for link in &mut rule.links {
        let is_about_body =
            |c: &Control| matches!(c, Control::Processor(_) | Control::RequestBody(_));
        link.controls.retain(|control| !is_about_body(control));
        if has_counted && !has_more_to_read {
            let counts =
                |a: &Action| matches!(a, Action::Set(_, Change::Add(_) | Change::Subtract(_)));
            link.actions.retain(|action| !counts(action));
        } else if has_counted && is_alone && only_counts && link.targets.iter().any(reads_body) {
            link.targets.retain(reads_body);
            for target in &mut link.targets {
                if let Variable::Table(sources, _) = &mut target.variable {
                    sources.retain(|source| source.first_phase() > 1);
                }
            }
        }
    }
}
