//! A key that `false` switches off.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{SeqAccessDeserializer, StrDeserializer};
use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// A name or a list. `None` is `false`.
pub struct OrFalse<T>(pub Option<T>);

// An untagged enum would do, but it hides the cause of an error.
impl<'de, T: Deserialize<'de>> Deserialize<'de> for OrFalse<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Either<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Either<T> {
            type Value = Option<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a name in quotes, a list or `false`")
            }

            fn visit_bool<E: de::Error>(self, is_on: bool) -> Result<Option<T>, E> {
                match is_on {
                    true => Err(E::custom(
                        "`true` names nothing: give a value, or leave the key out to inherit one",
                    )),
                    false => Ok(None),
                }
            }

            fn visit_str<E: de::Error>(self, name: &str) -> Result<Option<T>, E> {
                T::deserialize(StrDeserializer::new(name)).map(Some)
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Option<T>, A::Error> {
                T::deserialize(SeqAccessDeserializer::new(list)).map(Some)
            }
        }

        input.deserialize_any(Either(PhantomData)).map(Self)
    }
}

impl<T: JsonSchema> JsonSchema for OrFalse<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("{}OrFalse", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [generator.subschema_for::<T>(), {"const": false}]})
    }
}
