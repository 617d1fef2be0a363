//! A rule, with its chain.

use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{CAPTURES, Collection, Key, Mode, Processor, Target, Text, Value, Variable};
use crate::transform::Transform;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rule {
    pub id: u64,
    /// All must match, in order.
    pub links: Vec<Link>,
    pub disruption: Disruption,
    pub logs: bool,
    pub message: Text,
    pub data: Text,
    pub tags: Vec<String>,
    pub severity: Option<u8>,
    /// Whether anything reads the `MATCHED_` variables.
    pub keeps_matches: bool,
    /// Whether anything but its log message reads `TX:0` to `TX:9`.
    pub uses_captures: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Link {
    /// Empty in a `SecAction`, which matches once.
    pub targets: Vec<Target>,
    pub transforms: Vec<Transform>,
    pub multi_match: bool,
    pub operator: u32,
    pub negated: bool,
    /// The id of its [`Probe`](super::Probe), whose candidates are the only entries that can match.
    pub probe: Option<u32>,
    pub capture: bool,
    /// Whether it has both `REQUEST_BODY` and `XML`. It was then written for the reference manual, by
    /// which a body that was parsed as XML is only in the latter.
    pub prefers_xml: bool,
    /// Run for each value that matches.
    pub actions: Vec<Action>,
    /// Run once, if the whole chain matches.
    pub controls: Vec<Control>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Disruption {
    Pass,
    Deny(u16),
    Redirect(u16, Text),
    /// Go on with the first phase after this one.
    Allow {
        through: u8,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    Set(Place, Change),
    Expire(Collection, Text, Text),
    /// Opens a collection under a key.
    Open(Collection, Text),
}

/// What `setvar` changes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Place {
    Slot(u32),
    /// A `TX` variable whose name has macros.
    Named(Text),
    Stored(Collection, Text),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    To(Text),
    Add(Text),
    Subtract(Text),
    Remove,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Control {
    Mode(Mode),
    RequestBody(bool),
    ResponseBody(bool),
    Processor(Processor),
    Remove(Arc<Removal>),
}

/// Switches rules off for the rest of a request, or one of their targets.
#[derive(Debug, Serialize, Deserialize)]
pub struct Removal {
    pub rules: RuleSet,
    /// A variable's name, and which of its members.
    pub target: Option<(String, Key)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum RuleSet {
    Ids(Vec<RangeInclusive<u64>>),
    Tag(String),
    Message(String),
}

impl RuleSet {
    pub fn contains(&self, rule: &Rule) -> bool {
        match self {
            Self::Ids(ranges) => ranges.iter().any(|range| range.contains(&rule.id)),
            Self::Tag(tag) => rule.has_tag(tag),
            Self::Message(message) => rule.message.constant() == Some(message.as_bytes()),
        }
    }
}

impl Rule {
    pub fn has_tag(&self, tag: &str) -> bool {
        self.tags.iter().any(|own| own.eq_ignore_ascii_case(tag))
    }

    /// Every text of the rule that may hold macros, except its operators'.
    pub fn texts(&self) -> impl Iterator<Item = &Text> {
        let redirect = match &self.disruption {
            Disruption::Redirect(_, url) => Some(url),
            _ => None,
        };
        let actions = self.links.iter().flat_map(|link| &link.actions);
        let of_actions = actions.flat_map(|action| match action {
            Action::Set(place, change) => [place.name(), change.operand()],
            Action::Expire(_, name, seconds) => [Some(name), Some(seconds)],
            Action::Open(_, key) => [Some(key), None],
        });
        let logged = [&self.message, &self.data]
            .into_iter()
            .filter(|_| self.is_reported());
        logged.chain(redirect).chain(of_actions.flatten())
    }

    /// Whether the rule gives a slot its value, and from nothing but what it matched.
    pub(crate) fn fills(&self, slot: u32) -> bool {
        let is_captured = |slot: u32| {
            (slot as usize) < CAPTURES
                && self.links.iter().any(|link| link.capture && !link.negated)
        };
        let is_matched = |target: &Target| match target.variable {
            Variable::Slot(slot) => is_captured(slot),
            Variable::LastMatch(_) => true,
            _ => false,
        };
        is_captured(slot)
            || self
                .links
                .iter()
                .flat_map(|link| &link.actions)
                .any(|action| {
                    matches!(action, Action::Set(Place::Slot(own), Change::To(text))
                    if *own == slot && text.macros().all(is_matched))
                })
    }

    /// Whether a match can only make things worse for a request.
    pub(crate) fn only_accuses(&self) -> bool {
        self.is_reported()
            && !matches!(self.disruption, Disruption::Allow { .. })
            && self.links.iter().all(|link| link.controls.is_empty())
    }

    /// A refusal is always reported, even under `nolog`.
    pub fn is_reported(&self) -> bool {
        self.logs
            || matches!(
                self.disruption,
                Disruption::Deny(_) | Disruption::Redirect(..)
            )
    }
}

impl Place {
    fn name(&self) -> Option<&Text> {
        match self {
            Self::Slot(_) => None,
            Self::Named(name) | Self::Stored(_, name) => Some(name),
        }
    }
}

impl Change {
    pub fn operand(&self) -> Option<&Text> {
        match self {
            Self::To(text) | Self::Add(text) | Self::Subtract(text) => Some(text),
            Self::Remove => None,
        }
    }

    /// What becomes of `old`, given the operand's value.
    pub fn apply(&self, old: &Value, operand: Value) -> Value {
        match self {
            Self::To(_) => operand,
            Self::Add(_) => Value::Number(old.number().saturating_add(operand.number())),
            Self::Subtract(_) => Value::Number(old.number().saturating_sub(operand.number())),
            Self::Remove => Value::Unset,
        }
    }
}
