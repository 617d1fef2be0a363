//! The values that a target selects.

use super::evaluate::{Evaluator, Match, Provenance};
use crate::seclang::{GEO_MEMBERS, Key, Rule, Scalar, Side, Source, Target, Text, Value, Variable};

impl Evaluator<'_> {
    /// Whether the member `name` is selected, and excluded neither by the rule nor by a `ctl`.
    #[inline]
    pub(super) fn selects(&self, rule: &Rule, target: &Target, name: &[u8]) -> bool {
        target.key.selects(name, self.book) && !self.is_left_out(rule, target, name)
    }

    pub(super) fn is_left_out(&self, rule: &Rule, target: &Target, name: &[u8]) -> bool {
        (self.exceptions(rule, target)).any(|key| key.surely_selects(name, self.book))
    }

    pub(super) fn exceptions<'s>(
        &'s self,
        rule: &'s Rule,
        target: &'s Target,
    ) -> impl Iterator<Item = &'s Key> {
        let removals = self.state.removals.iter().filter_map(move |removal| {
            let (variable, key) = removal.target.as_ref()?;
            (*variable == target.name && removal.rules.contains(rule)).then_some(key)
        });
        target.except.iter().chain(removals)
    }

    pub(super) fn key_of<'t>(&self, target: &'t Target) -> &'t [u8] {
        self.spelling(target, &[])
    }

    /// A member's name as the rule spells it, since Envoy has put header names in lower case.
    pub(super) fn spelling<'t>(&self, target: &'t Target, name: &'t [u8]) -> &'t [u8] {
        match &target.key {
            Key::Name(key) => key.as_bytes(),
            _ => name,
        }
    }

    pub(super) fn count(&self, rule: &Rule, target: &Target, earlier: usize) -> usize {
        match &target.variable {
            // Rules can test these when they are empty, but then they are not there to be counted.
            Variable::Table(sources, _)
                if matches!(sources[..], [Source::Body | Source::ResponseBody]) =>
            {
                let entries = sources
                    .iter()
                    .flat_map(|&source| self.facts.tables.of(source));
                entries
                    .filter(|e| !self.request.bytes(e.value).is_empty())
                    .count()
            }
            Variable::Scalar(Scalar::AuthType | Scalar::KeyOf(_) | Scalar::ResponseType) => {
                let members = self.members(rule, target, earlier);
                members
                    .iter()
                    .filter(|m| !m.value.bytes().is_empty())
                    .count()
            }
            Variable::Table(sources, _) => {
                let entries = sources
                    .iter()
                    .flat_map(|&source| self.facts.tables.of(source));
                entries
                    .filter(|e| self.selects(rule, target, self.request.bytes(e.name)))
                    .count()
            }
            _ => self.members(rule, target, earlier).len(),
        }
    }

    /// The members of any variable but a table, as they are now. Of the rule's matches, the first
    /// `earlier` count.
    pub(super) fn members(&self, rule: &Rule, target: &Target, earlier: usize) -> Vec<Match> {
        let mut members = Vec::new();
        let mut add = |name: Value, value: Value, origin| {
            if value.is_set() && self.selects(rule, target, &name.bytes()) {
                members.push(Match {
                    name,
                    value,
                    origin,
                });
            }
        };
        let key = || Value::text(self.key_of(target));
        let matches = self.scratch.matches.get(..earlier).unwrap_or_default();
        match &target.variable {
            Variable::Slot(slot) => add(
                key(),
                self.state.slot(self.book, *slot).clone(),
                Provenance::Variable,
            ),
            Variable::Slots(slots) => {
                for &slot in slots {
                    let name = self
                        .book
                        .slots
                        .get(slot as usize)
                        .map_or(&[][..], String::as_bytes);
                    add(
                        Value::text(name),
                        self.state.slot(self.book, slot).clone(),
                        Provenance::Variable,
                    );
                }
                for (name, value) in &self.state.named {
                    add(
                        Value::Text(name.clone()),
                        value.clone(),
                        Provenance::Variable,
                    );
                }
            }
            Variable::Scalar(scalar) => {
                let origin = Provenance::of_scalar(*scalar);
                add(
                    Value::Unset,
                    self.scalar(*scalar).unwrap_or_default(),
                    origin,
                );
            }
            Variable::Stored(collection) => {
                for open in self
                    .state
                    .collections
                    .iter()
                    .filter(|o| o.collection == *collection)
                {
                    if self.key_of(target).eq_ignore_ascii_case(b"key") {
                        add(key(), open.key.clone(), Provenance::Variable);
                    }
                    for (name, (value, _)) in &open.record(self.host).variables {
                        add(Value::text(name), value.clone(), Provenance::Variable);
                    }
                }
            }
            Variable::LastMatch(side) | Variable::Matches(side) => {
                let only_last = matches!(target.variable, Variable::LastMatch(_));
                for found in matches.iter().skip(if only_last {
                    earlier.saturating_sub(1)
                } else {
                    0
                }) {
                    let value = if *side == Side::Name {
                        &found.name
                    } else {
                        &found.value
                    };
                    add(found.name.clone(), value.clone(), found.origin);
                }
            }
            Variable::Xml(path) => {
                for (field, text) in path.select(self.request) {
                    add(key(), Value::text(&text), Provenance::Field(field));
                }
            }
            Variable::Rule => {
                let value = match self.key_of(target).to_ascii_lowercase().as_slice() {
                    b"id" => Value::Number(rule.id as i64),
                    b"severity" => rule
                        .severity
                        .map(|s| Value::Number(s.into()))
                        .unwrap_or_default(),
                    b"msg" => rule.message.without_macros(),
                    _ => Value::Unset,
                };
                add(key(), value, Provenance::Fact);
            }
            Variable::Geo => {
                let tags = self.host.origin_tags();
                let tags = tags
                    .split(|byte| *byte == b',')
                    .filter(|tag| !tag.is_empty());
                for (name, start) in GEO_MEMBERS {
                    for value in tags
                        .clone()
                        .filter_map(|tag| tag.strip_prefix(start.as_bytes()))
                    {
                        add(
                            Value::text(name.as_bytes()),
                            Value::text(value),
                            Provenance::Fact,
                        );
                    }
                }
            }
            Variable::Located => {
                let address = self.scalar(Scalar::ClientAddress);
                let located = address.filter(|_| !self.host.origin_tags().is_empty());
                add(
                    key(),
                    located.unwrap_or_else(|| Value::text(b"\0")),
                    Provenance::Fact,
                );
            }
            Variable::Table(..) | Variable::Absent => {}
        }
        members
    }

    #[inline]
    pub(super) fn expand(&self, rule: &Rule, text: &Text) -> Value {
        text.expand(Text::MAX_LEN, |target| self.first(rule, target))
    }

    /// The first value of a target on the request.
    fn look_up(&self, target: &Target) -> Option<Value> {
        let (sources, side) = match &target.variable {
            Variable::Table(sources, side) => (sources, *side),
            Variable::Xml(path) => return Some(Value::text(&path.select(self.request).next()?.1)),
            _ => return None,
        };
        let mut entries = sources
            .iter()
            .flat_map(|&source| self.facts.tables.of(source));
        let entry = entries.find(|e| target.key.selects(self.request.bytes(e.name), self.book))?;
        Some(Value::text(self.request.bytes(if side == Side::Name {
            entry.name
        } else {
            entry.value
        })))
    }

    /// What a macro stands for.
    pub(super) fn first(&self, rule: &Rule, target: &Target) -> Value {
        match &target.variable {
            Variable::Slot(slot) => self.state.slot(self.book, *slot).clone(),
            Variable::Table(..) | Variable::Xml(_) => {
                let (mut known, address) = (
                    self.scratch.looked_up.borrow_mut(),
                    std::ptr::from_ref(target).addr(),
                );
                if let Some((_, value)) = known.iter().find(|(own, _)| *own == address) {
                    return value.clone();
                }
                let value = self.look_up(target).unwrap_or_default();
                known.push((address, value.clone()));
                value
            }
            Variable::LastMatch(side) => {
                let last = self.scratch.matches.last();
                last.map(|m| {
                    if *side == Side::Name {
                        &m.name
                    } else {
                        &m.value
                    }
                })
                .cloned()
                .unwrap_or_default()
            }
            _ => {
                let members = self.members(rule, target, self.scratch.matches.len().min(1));
                members
                    .into_iter()
                    .next()
                    .map(|member| member.value)
                    .unwrap_or_default()
            }
        }
    }
}
