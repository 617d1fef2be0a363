//! The pod of `infra/public`: an Envoy with the files and the filters that the controller has given it.

use std::fs;
use std::net::SocketAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use redan_harness::{Envoy, Origin, Reply, free_address, request, send};
use serde_json::{Value, json};

use crate::world::World;

pub const ATTACK: &str = "?q=%3Cscript%3Ealert(1)%3C/script%3E";

pub struct Proxy {
    pub envoy: Envoy,
    address: SocketAddr,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl Proxy {
    /// Its routes have these names, and each serves the path `/NAME`. One that ends in `!` is from a
    /// user's own VirtualService, and has its name without that.
    pub async fn start(world: &World, pod: &str, routes: &[&str], origin: &Origin) -> Self {
        let has_volumes = |own: &Value| own["spec"]["template"]["spec"]["volumes"].is_array();
        let deployment = world.wait_for("-n infra deployment public-istio", has_volumes);
        let template = &deployment["spec"]["template"];
        mount(world, &template["spec"]);
        world.run_pod("infra", pod, &template["metadata"]["labels"]);

        let patches =
            world.get("-n infra envoyfilters")["items"][0]["spec"]["configPatches"].take();
        let [waf, cache, logging] = [0, 1, 2].map(|index| &patches[index]["patch"]["value"]);
        let route = |path: &&str| {
            let (name, source) = match path.strip_suffix('!') {
                Some(name) => (name, "own"),
                None => (*path, "infra~public~http~*"),
            };
            let metadata = json!({"filter_metadata": {"istio": {"config": format!("virtual-service/{source}")}}});
            json!({"name": name, "match": {"prefix": format!("/{path}")}, "route": {"cluster": "app"}, "metadata": metadata})
        };
        let mut manager = logging["typed_config"].clone();
        manager["stat_prefix"] = json!("gateway");
        manager["use_remote_address"] = json!(true);
        manager["route_config"] = json!({"virtual_hosts": [{"name": "all", "domains": ["*"], "routes": Vec::from_iter(routes.iter().map(route))}]});
        let router = json!({"name": "router", "typed_config": {"@type": "type.googleapis.com/envoy.extensions.filters.http.router.v3.Router"}});
        manager["http_filters"] = json!([waf, cache, router]);

        let socket = |address: SocketAddr| json!({"socket_address": {"address": address.ip(), "port_value": address.port()}});
        let file = template["spec"]["containers"][0]["env"][0]["value"]
            .as_str()
            .unwrap();
        let (mut bootstrap, address): (Value, _) = (
            serde_json::from_slice(&fs::read(file).unwrap()).unwrap(),
            free_address(),
        );
        bootstrap["node"] =
            json!({"id": format!("router~127.0.0.1~{pod}.infra~infra.svc"), "cluster": "public"});
        let resources = &mut bootstrap["static_resources"];
        resources["listeners"] = json!([{"address": socket(address), "filter_chains": [{"filters": [{"name": "http", "typed_config": manager}]}]}]);
        let endpoints =
            json!([{"lb_endpoints": [{"endpoint": {"address": socket(origin.address)}}]}]);
        let app = json!({"name": "app", "load_assignment": {"cluster_name": "app", "endpoints": endpoints}});
        resources["clusters"].as_array_mut().unwrap().push(app);
        let envoy = Envoy::start(&bootstrap.to_string()).await;
        Self { envoy, address }
    }

    pub async fn get(&self, host: &str, target: &str) -> Reply {
        send(self.address, request("GET", target, &[("host", host)], "")).await
    }

    pub async fn status(&self, target: &str) -> u16 {
        self.get("shop.test", target).await.status
    }

    pub async fn attack(&self, route: &str) -> u16 {
        self.status(&format!("/{route}{ATTACK}")).await
    }
}

fn mount(world: &World, pod: &Value) {
    for mount in items(&pod["containers"][0]["volumeMounts"]) {
        let volume = items(&pod["volumes"])
            .find(|own| own["name"] == mount["name"])
            .unwrap();
        let folder = std::path::Path::new(mount["mountPath"].as_str().unwrap());
        fs::create_dir_all(folder).unwrap();
        let write = |name: &str, content: &Value| {
            fs::write(
                folder.join(name),
                BASE64_STANDARD.decode(content.as_str().unwrap()).unwrap(),
            )
            .unwrap();
        };
        if let Some(name) = volume["configMap"]["name"].as_str() {
            let files = world.get(&format!("-n infra configmap {name}"))["binaryData"].take();
            files
                .as_object()
                .unwrap()
                .iter()
                .for_each(|(name, content)| write(name, content));
        } else if let Some(name) = volume["secret"]["secretName"].as_str() {
            let secret = world.get(&format!("-n infra secret {name}"));
            for item in items(&volume["secret"]["items"]) {
                write(
                    item["path"].as_str().unwrap(),
                    &secret["data"][item["key"].as_str().unwrap()],
                );
            }
        } else {
            let modules = folder.join("usr/local/share/redan/modules");
            world.redan(&["export", "modules", modules.to_str().unwrap()]);
        }
    }
}
