//! Who a sidecar's client is.
//!
//! A sidecar takes the last address in anyone's `X-Forwarded-For`. AuthorizationPolicies go by that
//! address too, so it stays, and a filter notes the peer's for the WAF unless the peer is a proxy.

use ipnet::IpNet;
use redan_config::networks;
use serde_json::{Value, json};

/// The filter's name, and that of the filter state which the WAF reads.
pub const NAME: &str = "redan.client";

#[derive(Clone)]
pub enum TrustedProxy {
    Network(IpNet),
    Identity(String),
}

impl TrustedProxy {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let text = text.trim();
        match networks::parse(text).map(networks::canonical) {
            Ok(network) if network.prefix_len() == 0 => Err("that lets every client name another"),
            Ok(network) => Ok(Self::Network(network)),
            Err(_) if text.starts_with("spiffe://") => Ok(Self::Identity(text.to_owned())),
            Err(_) => Err(
                "write a network such as 10.0.0.0/24, or an identity such as \
                 spiffe://cluster.local/ns/edge/sa/nginx",
            ),
        }
    }
}

pub fn http_filter(proxies: impl Iterator<Item = TrustedProxy>) -> Value {
    // The service accounts that Istio's charts and its Gateway API controller give a gateway.
    let mut tests = vec![
        identity(json!({"contains": "/sa/istio-ingress"})),
        identity(json!({"suffix": "-istio"})),
    ];
    let mut ranges = Vec::new();
    for proxy in proxies {
        match proxy {
            TrustedProxy::Identity(exact) => tests.push(identity(json!({"exact": exact}))),
            TrustedProxy::Network(network) => ranges.push(
                json!({"address_prefix": network.addr(), "prefix_len": network.prefix_len()}),
            ),
        }
    }
    if !ranges.is_empty() {
        let list = json!({"cidr_ranges": ranges, "stat_prefix": "redan_proxies"});
        tests.push(json!({"single_predicate": {
            "input": extension("matching.common_inputs.network.v3.DirectSourceIPInput", json!({})),
            "custom_match": extension("matching.input_matchers.ip.v3.Ip", list),
        }}));
    }
    let note = json!({"on_request_headers": [{
        "object_key": NAME,
        "factory_key": "envoy.string",
        "format_string": {"text_format_source": {"inline_string": "%DOWNSTREAM_DIRECT_REMOTE_ADDRESS%"}},
    }]});
    let skip = extension("filters.common.matcher.action.v3.SkipFilter", json!({}));
    let config = json!({
        "extension_config": extension("filters.http.set_filter_state.v3.Config", note),
        "xds_matcher": {"matcher_list": {"matchers": [{
            "predicate": {"or_matcher": {"predicate": tests}},
            "on_match": {"action": skip},
        }]}},
    });
    let mut entry = extension("common.matching.v3.ExtensionWithMatcher", config);
    entry["name"] = json!(NAME);
    entry
}

fn identity(matcher: Value) -> Value {
    let input = extension("matching.common_inputs.ssl.v3.UriSanInput", json!({}));
    json!({"single_predicate": {"input": input, "value_match": matcher}})
}

pub fn extension(kind: &str, mut config: Value) -> Value {
    config["@type"] = json!(format!("type.googleapis.com/envoy.extensions.{kind}"));
    json!({"name": kind.rsplit('.').next(), "typed_config": config})
}
