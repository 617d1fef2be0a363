//! Numbers in the configuration.

use serde::Deserialize;
use serde::de::{self, Deserializer};

/// A whole number. Istio passes numbers through a double, so `10.0` and `1e6` count.
pub(super) fn whole<'de, D: Deserializer<'de>>(input: D) -> Result<u32, D::Error> {
    let number = f64::deserialize(input)?;
    let whole = number as u32;
    if f64::from(whole) == number {
        Ok(whole)
    } else {
        let message = format!("{number} is not a whole number from 0 to {}", u32::MAX);
        Err(de::Error::custom(message))
    }
}

pub(super) fn optional_whole<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u32>, D::Error> {
    whole(input).map(Some)
}
