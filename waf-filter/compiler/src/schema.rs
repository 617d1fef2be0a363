//! The JSON Schema of the filter's configuration.

use crate::Policy;

pub fn schema() -> serde_json::Value {
    let mut schema = schemars::schema_for!(Policy);
    schema.insert("title".into(), "Redan's WAF filter".into());
    schema.into()
}
