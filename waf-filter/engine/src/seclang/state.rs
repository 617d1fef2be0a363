//! What rules have changed during one request.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::collections::Open;
use super::{Mode, Processor, Removal, Settings};

/// The first slots are `TX:0` to `TX:9`.
pub const CAPTURES: usize = 10;

/// A variable's value. The language has only text; a number stands for its decimal digits.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Value {
    #[default]
    Unset,
    Number(i64),
    Text(Arc<[u8]>),
}

impl Value {
    pub fn text(bytes: &[u8]) -> Self {
        Self::Text(bytes.into())
    }

    pub fn is_set(&self) -> bool {
        !matches!(self, Self::Unset)
    }

    #[inline]
    pub fn bytes(&self) -> Cow<'_, [u8]> {
        match self {
            Self::Unset => Cow::Borrowed(&[]),
            Self::Number(number) => Cow::Owned(number.to_string().into()),
            Self::Text(bytes) => Cow::Borrowed(bytes),
        }
    }

    #[inline]
    pub fn number(&self) -> i64 {
        match self {
            Self::Unset => 0,
            Self::Number(number) => *number,
            Self::Text(bytes) => leading_number(bytes),
        }
    }
}

/// As C's `atoi`: the digits at the start, or 0.
pub(super) fn leading_number(text: &[u8]) -> i64 {
    let (sign, digits) = match text.trim_ascii_start() {
        [b'-', digits @ ..] => (-1, digits),
        [b'+', digits @ ..] | digits => (1, digits),
    };
    let digits = digits
        .iter()
        .map_while(|&byte| char::from(byte).to_digit(10));
    sign * digits.fold(0i64, |n, digit| {
        n.saturating_mul(10).saturating_add(digit.into())
    })
}

#[derive(Clone, Debug)]
pub(super) struct State {
    pub slots: Vec<Value>,
    /// `TX` variables whose names no rule spells out.
    pub named: BTreeMap<Arc<[u8]>, Value>,
    pub collections: Vec<Open>,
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
