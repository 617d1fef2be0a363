//! Envoy's configuration of a filter in the dynamic module.

use serde_json::{Value, json};

use super::{Filter, Settings};
use crate::modules::METRICS_NAMESPACE;

const TYPE_URL: &str =
    "type.googleapis.com/envoy.extensions.filters.http.dynamic_modules.v3.DynamicModuleFilter";

pub fn typed_config(settings: &Settings, filter: Filter, library: &str) -> Value {
    let mut json = settings.json(filter).clone();
    if filter == Filter::Waf {
        json["hold_headers"] = json!(true);
    }
    json!({
        "@type": TYPE_URL,
        "dynamic_module_config": {
            "module": {"local": {"filename": library}},
            "do_not_close": true,
            "metrics_namespace": METRICS_NAMESPACE,
        },
        "filter_name": filter.envoy_name(),
        "filter_config": {
            "@type": "type.googleapis.com/google.protobuf.StringValue",
            "value": format!("{json:#}\n"),
        },
    })
}
