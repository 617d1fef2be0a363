//! The JSON Schema of the filter's configuration.

use schemars::JsonSchema;

use crate::Policy;

pub fn schema() -> serde_json::Value {
    let mut schema = schemars::schema_for!(Policy);
    schema.insert("title".into(), "Redan's WAF filter".into());
    schema.into()
}

/// One value or a list. A rule's id may be a number.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(
    dead_code,
    reason = "it only describes what `lenient::one_or_many` reads"
)]
pub(crate) enum OneOrMany {
    Text(String),
    Number(f64),
    List(Vec<OneOrMany>),
}
