//! The module in an Envoy that `redan` did not configure.

use redan_harness::{Body, Client, Origin, Version, get, request, until};
use serde_json::json;

use super::{JSON, expect_exact_limit};
use crate::foreign::{Foreign, Layout};

/// An Envoy with a connection buffer of 32 KiB, and a WAF that allows 256 KiB.
async fn start(module: &[u8], origin: &Origin) -> Foreign {
    let policy = json!({"hold_headers": true, "profiles": {"default": {"max_body_mb": 0.25}}});
    let mut layout = Layout::new(origin);
    layout.buffer = 32 << 10;
    layout.routes[0]["request_body_buffer_limit"] = (512 << 10).into();
    layout.plugin(module, &policy.to_string())["allow_on_headers_stop_iteration"] = true.into();
    layout.start().await
}

#[tokio::test]
async fn the_size_limit_is_exact_with_a_small_connection_buffer() {
    let origin = Origin::saying("ok").await;
    let envoy = start(redan_modules::WAF, &origin).await;
    expect_exact_limit(envoy.address, &origin, 256 << 10).await;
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
    let envoy = start(&trapping_on_trailers(), &origin).await;
    let address = envoy.address;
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
