//! The CustomResourceDefinitions.

use serde_json::{Value, json};

use crate::{GROUP, Kind, VERSION};

pub fn crds() -> [Value; 2] {
    Kind::ALL.map(crd)
}

fn crd(kind: Kind) -> Value {
    let of = |condition: &str, key: &str| {
        format!(".status.conditions[?(@.type==\"{condition}\")].{key}")
    };
    let column =
        |name: &str, path: String| json!({"name": name, "type": "string", "jsonPath": path});
    let mut message = column("Message", of("Enforced", "message"));
    message["priority"] = json!(1);
    let description = match kind {
        Kind::Waf => "Puts Redan's WAF in front of a Gateway, a route or a workload.",
        Kind::Cache => "Puts Redan's HTTP cache in front of a Gateway, a route or a workload.",
    };
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": format!("{}.{GROUP}", kind.plural()),
            // How the Gateway API's tools find policies.
            "labels": {"gateway.networking.k8s.io/policy": "Inherited"},
        },
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {
                "kind": kind.name(),
                "plural": kind.plural(),
                "singular": kind.name().to_lowercase(),
                "categories": ["redan"],
            },
            "versions": [{
                "name": VERSION,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": [
                    column("Accepted", of("Accepted", "status")),
                    column("Enforced", of("Enforced", "status")),
                    column("Proxies", ".status.proxies".to_owned()),
                    column("Reason", of("Enforced", "reason")),
                    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
                    message,
                ],
                "schema": {"openAPIV3Schema": {
                    "type": "object",
                    "description": description,
                    "required": ["spec"],
                    "properties": {"spec": kind.schema(), "status": status()},
                }},
            }],
        },
    })
}

fn status() -> Value {
    let texts = |keys: &[&str]| {
        let text = |key: &&str| ((*key).to_owned(), json!({"type": "string"}));
        json!({"type": "object", "properties": Value::Object(keys.iter().map(text).collect())})
    };
    let mut condition = texts(&["type", "status", "reason", "message", "lastTransitionTime"]);
    condition["properties"]["observedGeneration"] = json!({"type": "integer"});
    let conditions = json!({"type": "array", "items": condition});
    let mut ancestor = texts(&["controllerName"]);
    ancestor["properties"]["ancestorRef"] =
        texts(&["group", "kind", "namespace", "name", "sectionName"]);
    ancestor["properties"]["conditions"] = conditions.clone();
    json!({"type": "object", "properties": {
        "conditions": conditions,
        "ancestors": {
            "description": "The same conditions for each Gateway or workload.",
            "type": "array",
            "items": ancestor,
        },
        "proxies": {"description": "How many proxies run this version, of how many.", "type": "string"},
        "purged": {"description": "The last purge that all proxies have applied.", "type": "string"},
        "record": {"description": "The last good version, for the controller's next start.", "type": "string"},
    }})
}
