//! What rules have changed during one request.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::collections::OpenCollection;
use crate::seclang::{Mode, Processor, Removal, Rulebook, Settings, Update, Value};

#[derive(Clone, Debug)]
pub(super) struct State {
    slots: Vec<Slot>,
    /// `TX` variables whose names no rule spells out.
    pub named: BTreeMap<Arc<[u8]>, Value>,
    pub collections: Vec<OpenCollection>,
    pub removals: Vec<Arc<Removal>>,
    pub mode: Mode,
    /// The last phase that an `allow` skips.
    pub allowed_through: u8,
    pub request_body: bool,
    pub response_body: bool,
    pub processor: Option<Processor>,
    pub highest_severity: u8,
    /// The body is yet to come, so its absence means nothing.
    pub rehearsing: bool,
}

#[derive(Clone, Debug)]
enum Slot {
    Own(Value),
    /// One of the rulebook's. A copy would have all workers write to its reference count.
    Constant(u32),
}

impl State {
    pub fn new(settings: &Settings, slots: usize) -> Self {
        Self {
            slots: std::iter::repeat_with(|| Slot::Own(Value::Unset))
                .take(slots)
                .collect(),
            named: BTreeMap::new(),
            collections: Vec::new(),
            removals: Vec::new(),
            mode: settings.mode,
            allowed_through: 0,
            request_body: settings.request_body,
            response_body: settings.response_body,
            processor: None,
            highest_severity: u8::MAX,
            rehearsing: false,
        }
    }

    #[inline]
    pub fn slot<'s>(&'s self, book: &'s Rulebook, slot: u32) -> &'s Value {
        match self.slots.get(slot as usize) {
            Some(Slot::Own(value)) => value,
            _ => self.constant(book, slot).unwrap_or(&Value::Unset),
        }
    }

    /// The slot's value, if that outlasts any change of the slot.
    #[inline]
    pub fn constant<'b>(&self, book: &'b Rulebook, slot: u32) -> Option<&'b Value> {
        match self.slots.get(slot as usize)? {
            Slot::Own(_) => None,
            Slot::Constant(index) => book.constants.get(*index as usize),
        }
    }

    #[inline]
    pub fn set_slot(&mut self, slot: usize, value: Value) {
        if let Some(place) = self.slots.get_mut(slot) {
            *place = Slot::Own(value);
        }
    }

    #[inline]
    pub fn update(&mut self, book: &Rulebook, slot: u32, update: Update) {
        let number = |slot| self.slot(book, slot).number();
        let new = match update {
            Update::Constant(index) => Slot::Constant(index),
            Update::Copy(from) => Slot::Own(match self.slot(book, from) {
                Value::Unset => Value::text(b""),
                value => value.clone(),
            }),
            Update::Add(from) => {
                Slot::Own(Value::Number(number(slot).saturating_add(number(from))))
            }
        };
        if let Some(place) = self.slots.get_mut(slot as usize) {
            *place = new;
        }
    }
}
