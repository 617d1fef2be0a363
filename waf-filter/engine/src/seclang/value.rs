//! The values of variables.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The first slots are `TX:0` to `TX:9`.
pub const CAPTURES: usize = 10;

/// A variable's value. The language has only text; a number stands for its decimal digits.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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
