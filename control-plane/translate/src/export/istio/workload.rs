//! What the pod of a live proxy needs: our cluster in its bootstrap, a certificate and the modules.

use serde_json::{Value, json};

use super::{Options, Proxy};
use crate::export::kubernetes::Mount;
use crate::export::live::Wiring;
use crate::export::{Notes, yaml};

/// Istio's injector expects this name in the ConfigMap.
pub const BOOTSTRAP_FILE: &str = "custom_bootstrap.json";
const BOOTSTRAP_FOLDER: &str = "/etc/redan/bootstrap";

const UNPATCHED: &str = "the rules stay as exported, with no bans and no cache, until";

/// The node metadata by which istiod knows a proxy that has our cluster.
pub fn mark(options: &Options) -> Value {
    json!({"REDAN_LIVE": options.prefix()})
}

pub fn config_maps(
    options: &Options,
    wiring: &Wiring,
    patch: &Value,
    notes: &mut Notes,
) -> anyhow::Result<Vec<Value>> {
    let config_map = |suffix, key: &str, text: String| {
        let mut object = options.object("v1", "ConfigMap", suffix);
        object["data"] = json!({key: text});
        object
    };
    let bootstrap = json!({
        "node": {"metadata": mark(options)},
        "static_resources": {"clusters": [wiring.cluster]},
    });
    let bootstrap = format!("{bootstrap:#}\n");
    let mut objects = vec![config_map("bootstrap", BOOTSTRAP_FILE, bootstrap)];
    if options.gateway.is_some() {
        // istiod owns this Deployment, and would undo a patch.
        objects.push(config_map("gateway", "deployment", yaml(patch)?));
        let name = options.name("gateway");
        notes.add(&format!(
            "{UNPATCHED} the Gateway's spec.infrastructure.parametersRef names the ConfigMap {name}"
        ));
    } else {
        notes.add(&format!(
            "{UNPATCHED} the Deployment has the patch that this command prints with --patch"
        ));
    }
    Ok(objects)
}

/// A strategic merge patch for a Deployment.
pub fn patch(options: &Options, mut mounts: Vec<Mount>) -> Value {
    let bootstrap = options.name("bootstrap");
    let mut template = match options.proxy {
        Proxy::Sidecar => for_injector(&bootstrap, &mounts),
        _ => {
            mounts.push(Mount {
                name: "redan-bootstrap".to_owned(),
                path: BOOTSTRAP_FOLDER.to_owned(),
                source: json!({"configMap": {"name": bootstrap}}),
            });
            for_container(BOOTSTRAP_FOLDER, &mounts)
        }
    };
    options.placement.add_pull_secret(&mut template["spec"]);
    json!({"spec": {"template": template}})
}

/// `bootstrap` is a ConfigMap.
pub fn for_injector(bootstrap: &str, mounts: &[Mount]) -> Value {
    let by_name = |mount: &Mount| {
        let place = json!({"mountPath": mount.path, "readOnly": true});
        (mount.name.clone(), place)
    };
    let places = Value::Object(mounts.iter().map(by_name).collect());
    json!({
        "metadata": {"annotations": {
            "sidecar.istio.io/bootstrapOverride": bootstrap,
            "sidecar.istio.io/userVolumeMount": places.to_string(),
        }},
        "spec": {"volumes": Vec::from_iter(mounts.iter().map(Mount::volume))},
    })
}

/// `bootstrap` is the folder of one of the mounts.
pub fn for_container(bootstrap: &str, mounts: &[Mount]) -> Value {
    let file = format!("{bootstrap}/{BOOTSTRAP_FILE}");
    json!({"spec": {
        "containers": [{
            "name": "istio-proxy",
            "env": [{"name": "ISTIO_BOOTSTRAP_OVERRIDE", "value": file}],
            "volumeMounts": Vec::from_iter(mounts.iter().map(Mount::volume_mount)),
        }],
        "volumes": Vec::from_iter(mounts.iter().map(Mount::volume)),
    }})
}
