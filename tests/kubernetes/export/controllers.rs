//! The filter chains that istiod and Envoy Gateway make of exported objects, for a plain Envoy.
//!
//! This follows what `make test-mesh` sees the real controllers do, for the fields that we export.

use serde_json::{Value, json};

use super::proxy::filter;
use super::{Project, find};

const WASM: &str = "envoy.filters.http.wasm";

/// A namespace, `default`.
pub struct Namespace<'a> {
    project: &'a Project,
    objects: Vec<Value>,
}

/// The filters that the mesh's own policies bring.
#[derive(Clone, Default)]
pub struct Gates {
    pub authentication: Vec<Value>,
    /// Under Istio, an EnvoyFilter adds them.
    pub late: Vec<Value>,
}

/// How much of the EnvoyProxy has reached a proxy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Attachment {
    None,
    Whole,
    /// The Gateway no longer names it, and the pod has not been replaced yet.
    PodOnly,
}

impl<'a> Namespace<'a> {
    pub fn new(project: &'a Project) -> Self {
        project.export("modules .");
        let objects = Vec::new();
        Self { project, objects }
    }

    pub fn apply(&mut self, arguments: &str) -> &mut Self {
        for object in self.project.documents(&format!("{arguments} -n default")) {
            let id = |o: &Value| [o["kind"].clone(), o["metadata"]["name"].clone()];
            self.objects.retain(|old| id(old) != id(&object));
            self.objects.push(object);
        }
        self
    }

    /// In the order of their priorities. Objects without `targetRefs` count for every target.
    fn of(&self, kind: &str, gateway: &str) -> Vec<&Value> {
        let applies = |object: &&Value| {
            let spec = &object["spec"];
            let target = spec.get("targetRef").or(spec["targetRefs"].get(0));
            object["kind"] == kind && target.is_none_or(|target| target["name"] == gateway)
        };
        let mut objects = Vec::from_iter(self.objects.iter().filter(applies));
        objects.sort_by_key(|object| object["spec"]["priority"].as_i64());
        objects
    }

    /// Both controllers fetch the module, and give Envoy a copy.
    fn code(&self, name: &str) -> Value {
        let kind = if name.contains("waf") { "waf" } else { "cache" };
        json!({"local": {"filename": self.project.path(&format!("redan-{kind}.wasm"))}})
    }

    fn plugin(&self, name: &str, module: &str, config: &Value, env: Value) -> Value {
        let text = "type.googleapis.com/google.protobuf.StringValue";
        let plugin = json!({
            "name": module,
            "configuration": {"@type": text, "value": config.to_string()},
            "vm_config": {
                "runtime": "envoy.wasm.runtime.v8",
                "code": self.code(module),
                "environment_variables": {"key_values": env},
            },
        });
        let mut entry = filter("http.wasm.v3.Wasm", json!({"config": plugin}));
        entry["name"] = json!(name);
        entry
    }

    /// `is_patched` says whether the pod has the bootstrap of `--live`.
    pub fn istio(&self, gateway: &str, is_patched: bool, gates: &Gates) -> Vec<Value> {
        let bootstraps = self.objects.iter().filter(|_| is_patched);
        let bootstraps = bootstraps.filter_map(|o| o["data"]["custom_bootstrap.json"].as_str());
        let mut bootstraps = bootstraps.map(|text| serde_json::from_str::<Value>(text).unwrap());
        let metadata = bootstraps.next().unwrap_or_default()["node"]["metadata"].take();

        let (mut chain, mut configs) = (gates.authentication.clone(), Vec::new());
        for object in self.of("WasmPlugin", gateway) {
            let (own, spec) = (text(&object["metadata"]["name"]), &object["spec"]);
            let name = format!(
                "extensions.istio.io/trafficextension/default.{own}~istio-translated-wasmplugin"
            );
            let entry = self.plugin(&name, own, &spec["pluginConfig"], json!({}));
            configs.push(entry.clone());
            match spec["phase"] == "AUTHN" {
                true => chain.insert(0, entry),
                false => chain.push(entry),
            }
        }
        chain.extend(gates.late.clone());

        let objects = self.of("EnvoyFilter", gateway).into_iter();
        for patch in objects.flat_map(|object| list(&object["spec"]["configPatches"])) {
            let (place, value) = (&patch["match"], &patch["patch"]["value"]);
            if (place.get("proxy")).is_some_and(|proxy| proxy.get("metadata") != Some(&metadata)) {
                continue;
            }
            let named = &place["listener"]["filterChain"]["filter"]["subFilter"]["name"];
            let known = configs
                .iter()
                .find(|config| config["name"] == value["name"]);
            let entry = known.unwrap_or(value).clone();
            match text(&patch["patch"]["operation"]) {
                "REMOVE" => chain.retain(|entry| entry["name"] != *named),
                "INSERT_FIRST" => chain.insert(0, entry),
                "INSERT_BEFORE" if named == "envoy.filters.http.router" => chain.push(entry),
                "ADD" => {
                    let mut config = value.clone();
                    config["typed_config"]["config"]["vm_config"]["code"] =
                        self.code(text(&value["name"]));
                    configs.push(config);
                }
                // Loggers and other settings of the connection manager.
                "MERGE" if patch["applyTo"] == "NETWORK_FILTER" => {}
                other => panic!("this does not model {other}"),
            }
        }
        chain
    }

    pub fn envoy_gateway(&self, gateway: &str, attached: Attachment, gates: &Gates) -> Vec<Value> {
        let policy = self.of("EnvoyExtensionPolicy", gateway)[0];
        let name = text(&policy["metadata"]["name"]);
        let mut proxies = self.of("EnvoyProxy", gateway).into_iter();
        let proxy = &proxies.find(|o| o["metadata"]["name"] == name).unwrap()["spec"];
        let pod_env = find(proxy, "env").into_iter().flat_map(list);
        let pod_env = Vec::from_iter(pod_env.filter(|_| attached != Attachment::None));

        let extension = |(index, entry): (usize, &Value)| {
            let keys = list(&entry["env"]["hostKeys"]);
            let env = pod_env.iter().filter(|var| keys.contains(&var["name"]));
            let env = env.map(|var| (text(&var["name"]), var["value"].clone()));
            let name = format!("{WASM}/envoyextensionpolicy/default/{name}/wasm/{index}");
            self.plugin(&name, text(&entry["name"]), &entry["config"], env.collect())
        };
        let own = list(&policy["spec"]["wasm"]).iter().enumerate();
        let (mut chain, mut place) = (gates.authentication.clone(), gates.authentication.len());
        chain.extend(gates.late.clone());
        let is_whole = attached == Attachment::Whole;
        for step in list(&proxy["filterOrder"]).iter().filter(|_| is_whole) {
            let position = |side: &str| chain.iter().position(|e| e["name"] == step[side]);
            place = (position("before").or(position("after").map(|at| at + 1))).unwrap_or(place);
        }
        chain.splice(place..place, own.map(extension));

        let is_marked = is_whole && proxy["telemetry"]["requestID"]["tracing"] == "Sample";
        let objects = self.of("EnvoyPatchPolicy", gateway).into_iter();
        for patch in objects.flat_map(|object| list(&object["spec"]["jsonPatches"])) {
            let operation = &patch["operation"];
            let (path, value) = (text(&operation["jsonPath"]), operation["value"].clone());
            if path.contains("request_id_extension") && !is_marked {
                continue;
            }
            let is_named = |entry: &Value| path.contains(&format!("'{}'", text(&entry["name"])));
            match (text(&operation["op"]), operation["path"].as_str()) {
                ("remove", None) => chain.retain(|entry| !is_named(entry)),
                ("add", Some("/0")) => chain.insert(0, value),
                ("add", None) if path.contains(".router'") => chain.push(value),
                // The others add no filter, and remove none.
                _ => {}
            }
        }
        chain
    }
}

/// The WAFs and caches of a chain, each by its own name or else by its plugin's.
pub fn ours(chain: &[Value]) -> Vec<&str> {
    let is_ours = |name: &&str| name.ends_with("waf") || name.ends_with("cache");
    let found = chain.iter().filter_map(|entry| {
        let names = [&entry["name"], &entry["typed_config"]["config"]["name"]];
        names.into_iter().filter_map(Value::as_str).find(is_ours)
    });
    found.collect()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
