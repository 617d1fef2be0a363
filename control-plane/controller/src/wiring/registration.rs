//! Has the API server ask the controller before a Gateway under Envoy Gateway gets a new listener.

use base64::prelude::{BASE64_STANDARD, Engine};
use redan_config::address::Endpoint;
use redan_resources::GATEWAY_GROUP;
use serde_json::{Value, json};

use crate::cluster::{Key, MANAGER, Resource};
use crate::credentials::{Credentials, own_object};

/// Both are CEL.
const GATEWAY: &str = "request.kind.kind == 'Gateway' ? request.namespace + '/' + request.name \
    : object.spec.parentRef.?namespace.orValue(request.namespace) + '/' + object.spec.parentRef.name";
const ADDS_LISTENER: &str = "oldObject == null || object.spec.?parentRef != oldObject.spec.?parentRef \
    || object.spec.?allowedListeners != oldObject.spec.?allowedListeners \
    || object.spec.listeners.exists(l, l.protocol in ['HTTP', 'HTTPS'] && !oldObject.spec.listeners.exists(o, \
    o.name == l.name && o.port == l.port && o.protocol == l.protocol))";

/// The webhook's `clientConfig`.
pub struct Registration(Value);

impl Registration {
    pub fn new(server: &Endpoint, port: u16, credentials: &Credentials) -> Self {
        let (host, path) = (server.host.to_str(), &credentials.webhook_path);
        let mut client = match Vec::from_iter(host.split('.'))[..] {
            [name, namespace, "svc", ..] => {
                json!({"service": {"name": name, "namespace": namespace, "port": port, "path": path}})
            }
            _ => json!({"url": format!("https://{host}:{port}{path}")}),
        };
        client["caBundle"] = json!(BASE64_STANDARD.encode(&credentials.root));
        Self(client)
    }

    pub fn key() -> Key {
        Key::new(Resource::Webhook, "", MANAGER)
    }

    /// No other edit, and no other Gateway, depends on the controller.
    pub fn object(&self, gateways: &[&Key]) -> Value {
        let rule = |resource, operations: &[&str]| json!({"apiGroups": [GATEWAY_GROUP], "apiVersions": ["v1"], "resources": [resource], "operations": operations});
        let paths = json!(Vec::from_iter(gateways.iter().map(|key| key.path())));
        let mut object = own_object(&Self::key());
        object["webhooks"] = json!([{
            "name": "listeners.redan.dev",
            "clientConfig": self.0,
            "rules": [rule("gateways", &["UPDATE"]), rule("listenersets", &["CREATE", "UPDATE"])],
            "matchConditions": [
                {"name": "has-policies", "expression": format!("({GATEWAY}) in {paths}")},
                {"name": "adds-a-listener", "expression": ADDS_LISTENER},
            ],
            "failurePolicy": "Fail",
            "sideEffects": "NoneOnDryRun",
            "timeoutSeconds": 15,
            "admissionReviewVersions": ["v1"],
        }]);
        object
    }
}
