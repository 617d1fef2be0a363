//! The full CRS, into the API server and back out into an Envoy.

use redan_prerequisites::path_in;
use serde_json::{Value, json};

use super::proxy::{Proxy, filter};
use super::{POLICIES, Project, create_namespace, find, mesh_cluster};

#[tokio::test]
async fn what_the_api_server_stored_blocks_and_caches_in_envoy() {
    let Some((crs, cluster)) =
        path_in("REDAN_CRS_DIR").and_then(|crs| Some((crs, mesh_cluster()?)))
    else {
        return;
    };
    let rules = [crs.join("crs-setup.conf.example"), crs.join("rules/*.conf")];
    let project = Project::new(&format!("{POLICIES}mode = 'off'\nrules = {rules:?}"));
    project.export("modules .");
    create_namespace(&cluster, "crs");
    // Without `--server-side`, an object over 256 KiB would be refused.
    let store = |arguments: &str| {
        let manifests = project.export(&format!("{arguments} --namespace crs"));
        Value::from(cluster.apply(&manifests).expect(arguments))
    };
    // Both hosts fetch the module, and give Envoy a copy.
    let code = |index: usize| {
        let file = project.path(["redan-waf.wasm", "redan-cache.wasm"][index]);
        json!({"local": {"filename": file}})
    };
    let as_a_mesh_does = |configs: &[&Value]| {
        let entry = |(index, config): (usize, &&Value)| {
            let text = "type.googleapis.com/google.protobuf.StringValue";
            let plugin = json!({
                "configuration": {"@type": text, "value": config.to_string()},
                "vm_config": {"runtime": "envoy.wasm.runtime.v8", "code": code(index)},
            });
            filter("http.wasm.v3.Wasm", json!({"config": plugin}))
        };
        Vec::from_iter(configs.iter().enumerate().map(entry))
    };

    let [plugins, mut gateway] = ["istio --kind wasm-plugin", "envoy-gateway"].map(store);
    let plugins = find(&plugins, "pluginConfig");
    let cache = gateway[1]["spec"]["wasm"][1]["config"].as_object_mut();
    assert!(cache.unwrap().remove("requires_env").is_some());
    assert!(find(&gateway, "config") == plugins);

    let patches = store("istio");
    let mut configs = find(&patches, "value");
    configs.retain(|value| value.get("typed_config").is_some());
    let patched = [0, 1].map(|index| {
        let mut config = configs[index].clone();
        config["typed_config"]["config"]["vm_config"]["code"] = code(index);
        config
    });
    // The largest of all manifests, with both filters and their defaults.
    store("envoy-gateway --live redan.test:18000 --name live");
    store("istio --live redan.test:18000 --name live");

    let chains = vec![as_a_mesh_does(&plugins), patched.into()];
    drop(cluster);
    Proxy::start(chains, Vec::new())
        .await
        .expect_policies()
        .await;
}
