//! `SecDefaultAction`, and which rules take it.

use std::rc::Rc;

use super::syntax::{self, ActionWords, Directive};
use super::words::{LinkWords, RuleWords, phase};
use crate::Problem;

type Actions = Rc<[ActionWords]>;

/// The default actions so far.
#[derive(Default)]
pub struct Defaults {
    by_phase: [Actions; 5],
    /// The phase of the latest.
    latest: u8,
}

impl Defaults {
    pub fn set(&mut self, directive: &Directive) -> Result<(), Problem> {
        let [list] = directive.exactly("a list of actions")?;
        let actions = syntax::actions(list)?;
        let own = actions
            .iter()
            .find(|action| action.name.is("phase"))
            .and_then(|a| a.value.as_ref());
        self.latest = phase(own.ok_or_else(|| list.problem("default actions need a phase"))?)?;
        if let Some(defaults) = self.by_phase.get_mut(usize::from(self.latest) - 1) {
            *defaults = actions.into();
        }
        Ok(())
    }

    /// For a rule that names none. ModSecurity 2 gives it that of the latest defaults, without which
    /// one about the response could never match.
    pub fn implied_phase(&self, head: &LinkWords) -> Option<u8> {
        let mut targets = head.test.iter().flat_map(|(targets, _)| targets);
        let reads_response = targets.any(|target| target.variable_name().starts_with("RESPONSE_"));
        (reads_response && self.latest > 2).then_some(self.latest)
    }

    pub fn for_rule(&self, head: &LinkWords, phase: Option<u8>) -> Actions {
        let of = |phase: u8| {
            self.by_phase
                .get(usize::from(phase) - 1)
                .cloned()
                .unwrap_or_default()
        };
        if let Some(phase) = phase {
            return of(phase);
        }
        // The rule may have been written for either phase, and must not lose a refusal. But in
        // ModSecurity 3, one that only keeps books refuses nothing unless it says `block`.
        let (first, second) = (of(1), of(2));
        let keeps_books = [
            "setvar",
            "initcol",
            "setsid",
            "setuid",
            "ctl",
            "skip",
            "skipAfter",
        ];
        let takes_refusal = head.has("block") || !keeps_books.iter().any(|name| head.has(name));
        let is_refusal = |a: &ActionWords| {
            ["deny", "drop", "redirect"]
                .iter()
                .any(|name| a.name.is(name))
        };
        match first.iter().any(is_refusal) {
            true if takes_refusal => first,
            false if second.is_empty() => first,
            _ => second,
        }
    }

    /// In ModSecurity 3, `block` also means what a later `SecDefaultAction` says.
    pub fn complete(&self, rule: &mut RuleWords) {
        if rule.defaults.is_empty() && rule.head.has("block") {
            rule.defaults = self.for_rule(&rule.head, rule.phase);
        }
    }
}
