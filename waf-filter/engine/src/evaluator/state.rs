//! What rules have changed during one request.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::collections::OpenCollection;
use crate::seclang::{Mode, Processor, Removal, Settings, Value};

#[derive(Clone, Debug)]
pub(super) struct State {
    pub slots: Vec<Value>,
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

impl State {
    pub fn new(settings: &Settings, slots: usize) -> Self {
        Self {
            slots: vec![Value::Unset; slots],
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
    pub fn slot(&self, slot: u32) -> &Value {
        self.slots.get(slot as usize).unwrap_or(&Value::Unset)
    }

    #[inline]
    pub fn set_slot(&mut self, slot: usize, value: Value) {
        if let Some(place) = self.slots.get_mut(slot) {
            *place = value;
        }
    }
}
