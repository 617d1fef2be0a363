//! `[upstreams]`.

use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserializer, MapAccess, Visitor};

/// A URL, or a table that holds one.
#[derive(JsonSchema)]
pub struct UpstreamEntry(#[schemars(with = "UrlOr<Upstream>")] pub Upstream);

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
#[expect(dead_code, reason = "it only describes what a visitor reads")]
enum UrlOr<T> {
    Url(String),
    Table(T),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Upstream {
    pub url: String,
    #[serde(default)]
    pub protocol: Protocol,
    pub ca_path: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    #[default]
    Http1,
    Http2,
}

// An untagged enum would do, but it hides the cause of an error.
impl<'de> Deserialize<'de> for UpstreamEntry {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct UrlOrTable;

        impl<'de> Visitor<'de> for UrlOrTable {
            type Value = Upstream;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a URL in quotes, or a table with `url`")
            }

            fn visit_str<E>(self, url: &str) -> Result<Upstream, E> {
                Ok(Upstream {
                    url: url.to_owned(),
                    protocol: Protocol::default(),
                    ca_path: None,
                })
            }

            fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Upstream, A::Error> {
                Upstream::deserialize(MapAccessDeserializer::new(table))
            }
        }

        input.deserialize_any(UrlOrTable).map(Self)
    }
}
