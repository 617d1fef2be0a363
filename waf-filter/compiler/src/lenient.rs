//! Deserialisers for values that have more than one spelling.

use std::fmt;

use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};

/// A whole number. Istio passes numbers through a double, so `10.0` and `1e6` count.
pub fn whole<'de, D: Deserializer<'de>, T: TryFrom<u64>>(input: D) -> Result<T, D::Error> {
    let number = f64::deserialize(input)?;
    (number >= 0.0 && number.fract() == 0.0)
        .then(|| T::try_from(number as u64).ok())
        .flatten()
        .ok_or_else(|| de::Error::custom(format!("{number} is not a whole number in range")))
}

pub fn some_whole<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u32>, D::Error> {
    whole(input).map(Some)
}

/// A string or a list of strings. Numbers count as strings, since rule ids may be numbers.
pub fn one_or_many<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    input.deserialize_any(Strings)
}

/// A version, which may be written as a number.
pub fn some_text<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    match <[String; 1]>::try_from(one_or_many(input)?) {
        Ok([text]) => Ok(Some(text)),
        Err(_) => Err(de::Error::custom("expected one value, such as \"4\"")),
    }
}

/// One value or a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(inline))]
#[serde(transparent)]
pub struct Texts(
    #[serde(deserialize_with = "one_or_many")]
    #[cfg_attr(feature = "schema", schemars(with = "OneOrMany"))]
    pub Vec<String>,
);

/// One value or a list. A rule's id may be a number.
#[cfg(feature = "schema")]
#[derive(schemars::JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes what `one_or_many` reads")]
pub(crate) enum OneOrMany {
    Text(String),
    Number(f64),
    List(Vec<OneOrMany>),
}

struct Strings;

impl<'de> de::DeserializeSeed<'de> for Strings {
    type Value = Vec<String>;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Self::Value, D::Error> {
        one_or_many(input)
    }
}

impl<'de> Visitor<'de> for Strings {
    type Value = Vec<String>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or a list of strings")
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(vec![text.to_owned()])
    }

    fn visit_i64<E>(self, number: i64) -> Result<Self::Value, E> {
        Ok(vec![number.to_string()])
    }

    fn visit_u64<E>(self, number: u64) -> Result<Self::Value, E> {
        Ok(vec![number.to_string()])
    }

    fn visit_f64<E>(self, number: f64) -> Result<Self::Value, E> {
        Ok(vec![number.to_string()])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut all = Vec::new();
        while let Some(items) = list.next_element_seed(Strings)? {
            all.extend(items);
        }
        Ok(all)
    }
}
