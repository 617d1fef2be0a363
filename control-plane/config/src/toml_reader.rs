//! Fills the schema's types from a TOML tree.
//!
//! Unlike `toml`'s own deserializer, this one takes keys and keywords in any letter case, and knows
//! which names a misspelt one could have been. All names in the schema are in lower case.

use std::fmt::Display;
use std::ops::Range;

use serde::de::{
    self, DeserializeSeed, Deserializer, IntoDeserializer, MapAccess, SeqAccess, Unexpected,
    Visitor,
};
use toml::Spanned;
use toml::de::DeValue;

use crate::diagnostic::suggest;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub message: String,
    pub help: Option<String>,
    /// Of the innermost key or value that is at fault.
    pub span: Option<Range<usize>>,
}

impl Error {
    fn unknown(kind: &str, typed: &str, known: &[&str]) -> Self {
        Self {
            help: suggest(typed, known),
            ..de::Error::custom(format_args!("unknown {kind} `{typed}`"))
        }
    }
}

impl de::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Self {
            message: message.to_string(),
            help: None,
            span: None,
        }
    }

    fn unknown_field(typed: &str, known: &'static [&'static str]) -> Self {
        Self::unknown("key", typed, known)
    }

    fn unknown_variant(typed: &str, known: &'static [&'static str]) -> Self {
        Self::unknown("value", typed, known)
    }
}

/// A value, or a key as a string.
pub struct Node<'a>(pub Spanned<DeValue<'a>>);

impl Node<'_> {
    /// An error that has no place yet gets this node's.
    fn give_to<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        let span = self.0.span();
        seed.deserialize(self).map_err(|error| Error {
            span: error.span.or(Some(span)),
            ..error
        })
    }
}

/// An array's items, or a table's keys and values in turn.
struct Children<I>(I);

impl<'de, 'a, I: Iterator<Item = Node<'a>>> SeqAccess<'de> for Children<I> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.0.next().map(|node| node.give_to(seed)).transpose()
    }
}

impl<'de, 'a, I: Iterator<Item = Node<'a>>> MapAccess<'de> for Children<I> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.next_element_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.0
            .next()
            .expect("a value follows each key")
            .give_to(seed)
    }
}

impl<'de> Deserializer<'de> for Node<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0.into_inner() {
            DeValue::String(text) => visitor.visit_str(&text),
            DeValue::Boolean(flag) => visitor.visit_bool(flag),
            DeValue::Integer(n) => {
                let number = i64::from_str_radix(n.as_str(), n.radix());
                visitor.visit_i64(number.map_err(de::Error::custom)?)
            }
            DeValue::Float(n) => visitor.visit_f64(n.as_str().parse().map_err(de::Error::custom)?),
            DeValue::Datetime(_) => {
                Err(de::Error::invalid_type(Unexpected::Other("date"), &visitor))
            }
            DeValue::Array(items) => visitor.visit_seq(Children(items.into_iter().map(Node))),
            DeValue::Table(table) => {
                let entries = table.into_iter().flat_map(|(key, value)| {
                    let key = Spanned::new(key.span(), DeValue::String(key.into_inner()));
                    [Node(key), Node(value)]
                });
                visitor.visit_map(Children(entries))
            }
        }
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0.get_ref().as_str().map(str::to_ascii_lowercase) {
            Some(name) => visitor.visit_string(name),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.0.get_ref().as_str() {
            Some(name) => visitor.visit_enum(name.to_ascii_lowercase().into_deserializer()),
            None => Err(de::Error::custom("expected a word in quotes")),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf
        unit unit_struct seq tuple tuple_struct map struct ignored_any
    }
}
