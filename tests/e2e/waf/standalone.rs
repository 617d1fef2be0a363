//! The module in an Envoy that `redan` did not configure.

use redan_harness::{Origin, get, until};
use serde_json::json;

use super::expect_exact_limit;
use crate::chaos::traps::{spring, trapping_waf};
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

#[tokio::test]
async fn after_a_forced_trap_the_filter_comes_back_and_blocks_again() {
    let origin = Origin::saying("ok").await;
    let envoy = start(&trapping_waf(), &origin).await;
    let address = envoy.address;
    spring(address).await;

    until("a new VM", async || {
        get(address, "/?q=%3Cscript%3Ex()").await.status == 400
    })
    .await;
    assert_eq!(origin.count(), 0);
    assert_eq!(get(address, "/").await.status, 200);
}
