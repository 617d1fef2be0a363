//! The values in a test file that take more than serde's derive.
//!
//! Each is judged inside a visitor, where the YAML reader can still add the line to an error.

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use regex_automata::meta::Regex;
use regex_automata::util::syntax;
use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::rule_tests::template;

/// A mapping whose keys must agree with each other.
pub trait Validate: Sized {
    type Valid;

    fn validate(self) -> Result<Self::Valid, String>;
}

pub struct Checked<T: Validate>(pub T::Valid);

impl<'de, T: Validate + Deserialize<'de>> Deserialize<'de> for Checked<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Mapping<T>(PhantomData<T>);

        impl<'de, T: Validate + Deserialize<'de>> Visitor<'de> for Mapping<T> {
            type Value = T::Valid;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a mapping")
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T::Valid, A::Error> {
                let written = T::deserialize(MapAccessDeserializer::new(map))?;
                written.validate().map_err(de::Error::custom)
            }
        }

        input.deserialize_map(Mapping::<T>(PhantomData)).map(Self)
    }
}

/// A string that must parse.
#[derive(Clone)]
pub struct Text<T>(pub T);

impl<'de, T: FromStr<Err = String>> Deserialize<'de> for Text<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Scalar<T>(PhantomData<T>);

        impl<T: FromStr<Err = String>> Visitor<'_> for Scalar<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
                text.parse().map_err(E::custom)
            }
        }

        input.deserialize_str(Scalar(PhantomData)).map(Self)
    }
}

pub struct Base64(pub Vec<u8>);

impl FromStr for Base64 {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let config = GeneralPurposeConfig::new()
            .with_decode_padding_mode(DecodePaddingMode::Indifferent)
            .with_decode_allow_trailing_bits(true);
        let unwrapped: String = text.split_ascii_whitespace().collect();
        let bytes = GeneralPurpose::new(&base64::alphabet::STANDARD, config).decode(unwrapped);
        bytes.map(Self).map_err(|e| format!("not base64: {e}"))
    }
}

/// A template that can be expanded.
pub struct Data(pub String);

impl FromStr for Data {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        template::expand(text, &template::Variables::new())?;
        Ok(Self(text.to_owned()))
    }
}

#[derive(Clone)]
pub struct Pattern {
    pub source: String,
    pub regex: Regex,
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(source: &str) -> Result<Self, String> {
        // Go's `\d`, `\s` and `\w` are ASCII too.
        let syntax = syntax::Config::new().unicode(false).utf8(false);
        let regex = Regex::builder().syntax(syntax).build(source).map_err(|e| {
            let cause = e.syntax_error().map_or(e.to_string(), ToString::to_string);
            let cause = cause.rsplit("error: ").next().unwrap_or_default();
            format!("not a regular expression: {cause}")
        })?;
        Ok(Self {
            source: source.to_owned(),
            regex,
        })
    }
}

/// A mapping, or a list of `name` and `value`. Both keep their order and may repeat a name.
pub struct Headers(pub Vec<(String, String)>);

impl<'de> Deserialize<'de> for Headers {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Header {
            name: String,
            value: String,
        }

        struct MapOrList;

        impl<'de> Visitor<'de> for MapOrList {
            type Value = Vec<(String, String)>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a mapping of headers, or a list of `name` and `value`")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let (mut merged, mut own) = (Vec::new(), Self::Value::new());
                while let Some(name) = map.next_key::<String>()? {
                    match name.as_str() {
                        "<<" => merged.extend(map.next_value::<Headers>()?.0),
                        _ => own.push((name, map.next_value()?)),
                    }
                }
                merged.retain(|(name, _)| own.iter().all(|(other, _)| other != name));
                Ok([merged, own].concat())
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
                let list = Vec::<Header>::deserialize(SeqAccessDeserializer::new(list))?;
                Ok(list.into_iter().map(|h| (h.name, h.value)).collect())
            }
        }

        input.deserialize_any(MapOrList).map(Self)
    }
}

/// One status, or a list of those that will do.
#[derive(Clone, Default)]
pub struct Statuses(pub Vec<u16>);

impl<'de> Deserialize<'de> for Statuses {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct OneOrMany;

        impl<'de> Visitor<'de> for OneOrMany {
            type Value = Vec<u16>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a status such as 403, or a list of them")
            }

            fn visit_u64<E: de::Error>(self, status: u64) -> Result<Vec<u16>, E> {
                match u16::try_from(status) {
                    Ok(status @ 100..=999) => Ok(vec![status]),
                    _ => Err(E::invalid_value(de::Unexpected::Unsigned(status), &self)),
                }
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Vec<u16>, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(list))
            }
        }

        input.deserialize_any(OneOrMany).map(Self)
    }
}
