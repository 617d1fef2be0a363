//! One Envoy with a listener for each exported chain of filters.

use std::net::SocketAddr;

use redan_harness::http::Response;
use redan_harness::{Client, Envoy, Origin, Reply, Version, free_address, get, request, send};
use serde_json::{Value, json};

pub const ATTACK: &str = "q=%3Cscript%3Ealert(1)%3C/script%3E";

pub struct Proxy {
    pub listeners: Vec<SocketAddr>,
    origin: Origin,
    _envoy: Envoy,
}

impl Proxy {
    /// The listeners have the small buffer of a mesh, and believe `X-Forwarded-For` as a sidecar does.
    pub async fn start(chains: Vec<Vec<Value>>, mut clusters: Vec<Value>) -> Self {
        let origin = Origin::scripted(|seen| async move {
            let user = seen.header("x-sub").unwrap_or("ok").to_owned();
            let response = Response::builder().header("cache-control", "max-age=600");
            response.body(user.into()).unwrap()
        });
        let origin = origin.await;
        let endpoints =
            json!([{"lb_endpoints": [{"endpoint": {"address": socket(origin.address)}}]}]);
        let assignment = json!({"cluster_name": "app", "endpoints": endpoints});
        clusters.push(json!({"name": "app", "load_assignment": assignment}));
        let addresses: Vec<_> = chains.iter().map(|_| free_address()).collect();
        let listeners = Vec::from_iter(addresses.iter().zip(chains).map(listener));
        let bootstrap = json!({
            "node": {"id": "test", "cluster": "test"},
            "static_resources": {"listeners": listeners, "clusters": clusters},
        });
        Self {
            _envoy: Envoy::start(&bootstrap.to_string()).await,
            listeners: addresses,
            origin,
        }
    }

    /// Each listener enforces [`super::POLICIES`].
    pub async fn expect_policies(&self) {
        for (index, &address) in self.listeners.iter().enumerate() {
            let status = async |target: &str| get(address, target).await.status;
            let post = async |last_field| {
                let form = [("content-type", "application/x-www-form-urlencoded")];
                let body = format!("text={}&{last_field}", "word+".repeat(20_000));
                let request = request("POST", "/api/a", &form, body);
                send(address, request).await.status
            };
            let statuses = [
                status("/api/a?q=shoes").await,
                status(&format!("/api/a?{ATTACK}")).await,
                status(&format!("/other?{ATTACK}")).await,
                post("q=shoes").await,
                post(ATTACK).await,
            ];
            assert_eq!(statuses, [200, 403, 200, 200, 403], "listener {index}");

            for (folder, fetches) in [("assets", 1), ("other", 2)] {
                let path = format!("/{folder}/{}", address.port());
                for _ in 0..2 {
                    assert_eq!(get(address, &path).await.text(), "ok");
                }
                let seen = self.origin.seen().into_iter().filter(|s| s.target == path);
                assert_eq!(seen.count(), fetches, "listener {index}, {path}");
            }
        }
    }
}

/// A request from `127.0.0.PEER`.
pub async fn from(peer: u8, to: SocketAddr, target: &str, headers: &[(&str, &str)]) -> Reply {
    let mut client = Client::connect_from([127, 0, 0, peer].into(), to, Version::Http1).await;
    client.send(request("GET", target, headers, "")).await
}

fn socket(at: SocketAddr) -> Value {
    json!({"socket_address": {"address": at.ip(), "port_value": at.port()}})
}

pub fn filter(name: &str, mut config: Value) -> Value {
    config["@type"] = json!(format!(
        "type.googleapis.com/envoy.extensions.filters.{name}"
    ));
    json!({"name": name, "typed_config": config})
}

fn listener((address, mut filters): (&SocketAddr, Vec<Value>)) -> Value {
    filters.push(filter("http.router.v3.Router", json!({})));
    let route = json!({"name": "httproute/default/app", "match": {"prefix": "/"}, "route": {"cluster": "app"}});
    let manager = filter(
        "network.http_connection_manager.v3.HttpConnectionManager",
        json!({
            "stat_prefix": "test",
            "route_config": {"virtual_hosts": [{"name": "all", "domains": ["*"], "routes": [route]}]},
            "http_filters": filters,
        }),
    );
    json!({
        "address": socket(*address),
        "per_connection_buffer_limit_bytes": 32 << 10,
        "filter_chains": [{"filters": [manager]}],
    })
}
