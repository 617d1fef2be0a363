//! The module in an Envoy that `redan` did not configure.

use std::net::SocketAddr;

use redan_harness::{Body, Client, Envoy, Origin, Version, free_address, get, request, until};
use serde_json::json;

use super::{JSON, expect_exact_limit};

/// An Envoy with a connection buffer of 32 KiB, and a WAF that allows 256 KiB.
async fn start(module: &[u8], origin: &Origin) -> (Envoy, SocketAddr, tempfile::NamedTempFile) {
    let (address, file) = (free_address(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, module).unwrap();
    let socket = |at: SocketAddr| json!({ "socket_address": { "address": at.ip(), "port_value": at.port() } });
    let of_type = |name: &str| format!("type.googleapis.com/envoy.extensions.filters.{name}");
    let policy =
        json!({ "hold_headers": true, "profiles": { "default": { "max_body_mb": 0.25 } } });
    let waf = json!({
        "@type": of_type("http.wasm.v3.Wasm"),
        "config": {
            "allow_on_headers_stop_iteration": true,
            "failure_policy": "FAIL_RELOAD",
            "configuration": { "@type": "type.googleapis.com/google.protobuf.StringValue", "value": policy.to_string() },
            "vm_config": { "runtime": "envoy.wasm.runtime.v8", "code": { "local": { "filename": file.path() } } },
        },
    });
    let route = json!({ "match": { "prefix": "/" }, "route": { "cluster": "app" }, "request_body_buffer_limit": 512 << 10 });
    let manager = json!({
        "@type": of_type("network.http_connection_manager.v3.HttpConnectionManager"),
        "stat_prefix": "test",
        "route_config": { "virtual_hosts": [{ "name": "all", "domains": ["*"], "routes": [route] }] },
        "http_filters": [
            { "name": "waf", "typed_config": waf },
            { "name": "router", "typed_config": { "@type": of_type("http.router.v3.Router") } },
        ],
    });
    let endpoints =
        json!([{ "lb_endpoints": [{ "endpoint": { "address": socket(origin.address) } }] }]);
    let bootstrap = json!({ "static_resources": {
        "listeners": [{
            "address": socket(address),
            "per_connection_buffer_limit_bytes": 32 << 10,
            "filter_chains": [{ "filters": [{ "name": "http", "typed_config": manager }] }],
        }],
        "clusters": [{ "name": "app", "load_assignment": { "cluster_name": "app", "endpoints": endpoints } }],
    }});
    (Envoy::start(&bootstrap.to_string()).await, address, file)
}

#[tokio::test]
async fn the_size_limit_is_exact_with_a_small_connection_buffer() {
    let origin = Origin::saying("ok").await;
    let (_envoy, address, _file) = start(redan_modules::WAF, &origin).await;
    expect_exact_limit(address, &origin, 256 << 10).await;
}

/// The module with its trailers callback pointed at `proxy_on_configure`, which has the same type
/// and panics when it is given a request.
fn trapping_on_trailers() -> Vec<u8> {
    let mut module = redan_modules::WAF.to_vec();
    let index_of = |module: &[u8], name: &str| {
        let entry = [&[name.len() as u8], name.as_bytes(), &[0]].concat();
        let start = module
            .windows(entry.len())
            .position(|w| w == entry)
            .unwrap()
            + entry.len();
        start
            ..=start
                + module[start..]
                    .iter()
                    .position(|byte| byte & 0x80 == 0)
                    .unwrap()
    };
    let configure = module[index_of(&module, "proxy_on_configure")].to_vec();
    let trailers = index_of(&module, "proxy_on_request_trailers");
    module[trailers].copy_from_slice(&configure);
    module
}

#[tokio::test]
async fn after_a_forced_trap_the_filter_comes_back_and_blocks_again() {
    let origin = Origin::saying("ok").await;
    let (_envoy, address, _file) = start(&trapping_on_trailers(), &origin).await;
    let (sender, body) = Body::channel();
    sender.data("[1]");
    sender.trailers(&[("x-checksum", "1")]);
    let mut client = Client::connect(address, Version::Http2).await;
    assert_eq!(
        client.send(request("POST", "/", &JSON, body)).await.status,
        503
    );

    until("a new VM", async || {
        get(address, "/?q=%3Cscript%3Ex()").await.status == 400
    })
    .await;
    assert_eq!(origin.count(), 0);
    assert_eq!(get(address, "/").await.status, 200);
}
