//! Exports applied in any order, in an Envoy with the chain that each controller would give it.

use std::net::SocketAddr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use redan_harness::get;
use ring::hmac;
use serde_json::{Value, json};

use super::controllers::{Attachment, Gates, Namespace, ours};
use super::proxy::{ATTACK, Proxy, filter, from};
use super::{POLICIES, Project, find};

const KEY: &[u8] = b"the key that signs this test's tokens";
const LIVE: &str = "--live redan.test:18000";

/// The client that RBAC keeps out, and the one that a WAF rule does.
const DENIED: u8 = 2;
const UNWELCOME: u8 = 3;

fn token(user: &str) -> String {
    let parts = [json!({"alg": "HS256"}), json!({"sub": user})];
    let signed = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string()));
    let signed = signed.join(".");
    let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, KEY), signed.as_bytes());
    format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature))
}

/// An optional JWT in `x-t`, which is exchanged for `x-sub`, and an address list.
fn gates() -> Gates {
    let named = |name: &str, kind, config| {
        let mut entry = filter(&format!("http.{name}.v3.{kind}"), config);
        entry["name"] = json!(format!("envoy.filters.http.{name}"));
        entry
    };
    let jwks = json!({"keys": [{"kty": "oct", "alg": "HS256", "k": URL_SAFE_NO_PAD.encode(KEY)}]});
    let provider = json!({
        "local_jwks": {"inline_string": jwks.to_string()},
        "from_headers": [{"name": "x-t"}],
        "payload_in_metadata": "payload",
        "claim_to_headers": [{"claim_name": "sub", "header_name": "x-sub"}],
    });
    let optional = json!({"requirements": [{"provider_name": "test"}, {"allow_missing": {}}]});
    let rule = json!({"match": {"prefix": "/"}, "requires": {"requires_any": optional}});
    let jwt = json!({"providers": {"test": provider}, "rules": [rule]});
    let address = json!({"address_prefix": format!("127.0.0.{DENIED}"), "prefix_len": 32});
    let policy =
        json!({"permissions": [{"any": true}], "principals": [{"direct_remote_ip": address}]});
    let rbac = json!({"rules": {"action": "DENY", "policies": {"list": policy}}});
    Gates {
        authentication: vec![named("jwt_authn", "JwtAuthentication", jwt)],
        late: vec![named("rbac", "RBAC", rbac)],
    }
}

/// The same exchange, by a filter that leaves no metadata.
fn api_keys() -> Gates {
    let credentials = ["ann", "bob"].map(|user| json!({"client": user, "key": token(user)}));
    let config = json!({
        "credentials": credentials,
        "key_sources": [{"header": "x-t"}],
        "forwarding": {"header": "x-sub", "hide_credentials": true},
    });
    Gates {
        authentication: vec![filter("http.api_key_auth.v3.ApiKeyAuth", config)],
        late: Vec::new(),
    }
}

async fn expect_own_responses(address: SocketAddr) {
    let path = format!("/assets/me/{}", address.port());
    for user in ["ann", "ann", "bob"] {
        let reply = from(1, address, &path, &[("x-t", &token(user))]).await;
        assert_eq!(reply.text(), user);
    }
}

#[tokio::test]
async fn no_hit_skips_a_gate_or_reaches_another_user_whatever_was_applied() {
    let rule = format!(
        "SecRule REMOTE_ADDR \"@ipMatch 127.0.0.{UNWELCOME}\" \"id:1,phase:1,deny,status:418\""
    );
    let (project, gates) = (
        Project::new(&format!("{POLICIES}directives = ['{rule}']")),
        gates(),
    );
    let [mut gateway, mut istio, mut mesh] = [(); 3].map(|()| Namespace::new(&project));
    gateway.apply("envoy-gateway --gateway a");
    gateway.apply("envoy-gateway --gateway b");
    istio.apply("istio --gateway a");
    istio.apply("istio --gateway b --kind wasm-plugin");
    mesh.apply("istio --proxy sidecar --trusted-proxies 127.0.0.4");
    let (hit, idle, unstored) = ("; hit", "detail=filter-order", "detail=authorization");
    let (chains, statuses): (Vec<_>, Vec<_>) = [
        (mesh.istio("", false, &gates), hit),
        (istio.istio("a", false, &gates), hit),
        (istio.istio("b", false, &gates), hit),
        (gateway.envoy_gateway("a", Attachment::None, &gates), idle),
        (gateway.envoy_gateway("b", Attachment::Whole, &gates), hit),
        (
            gateway.envoy_gateway("b", Attachment::PodOnly, &gates),
            unstored,
        ),
    ]
    .into_iter()
    .unzip();
    let keyed = gateway.envoy_gateway("b", Attachment::Whole, &api_keys());
    let proxy = Proxy::start([chains, vec![keyed]].concat(), Vec::new()).await;

    for (index, (&address, expected)) in proxy.listeners.iter().zip(statuses).enumerate() {
        // The last two chains share a store, as a listener does with its successor.
        let path = format!("/assets/{}", index.min(4));
        from(1, address, &path, &[]).await;
        let again = from(1, address, &path, &[]).await;
        let status = again.header("cache-status").unwrap();
        assert!(status.contains(expected), "{index}: {status}");
        assert_eq!(from(DENIED, address, &path, &[]).await.status, 403);
        assert_eq!(get(address, &format!("/api/a?{ATTACK}")).await.status, 403);
    }
    for &address in &proxy.listeners {
        expect_own_responses(address).await;
    }

    let (sidecar, unwelcome) = (proxy.listeners[0], format!("127.0.0.{UNWELCOME}"));
    for (peer, named, status) in [
        (UNWELCOME, "192.0.2.9", 418),
        (1, &unwelcome, 200),
        (4, &unwelcome, 418),
    ] {
        let reply = from(peer, sidecar, "/api/a", &[("x-forwarded-for", named)]).await;
        assert_eq!(reply.status, status, "{peer}");
    }
}

#[test]
fn each_export_leaves_one_waf_and_one_cache_and_the_cache_last() {
    let (project, gates) = (Project::new(POLICIES), gates());
    let expect = |chain: Vec<Value>, expected: &[&str], steps: &str| {
        let kinds = ours(&chain)
            .into_iter()
            .map(|name| name.rsplit('-').next().unwrap());
        assert_eq!(Vec::from_iter(kinds), expected, "{steps}");
        let ends_with_ours = !ours(&chain[chain.len() - 1..]).is_empty();
        assert!(expected.len() == 1 || ends_with_ours, "{steps}");
    };
    let (exported, live) = (["waf", "cache"], ["redan.waf", "redan.cache"]);

    let mut namespace = Namespace::new(&project);
    let (plugin, pulled) = ("--kind wasm-plugin", format!("{LIVE} --pull-secret pull"));
    let mut steps = String::new();
    for flags in [plugin, "", LIVE, plugin, LIVE, "", &pulled, "-l app=a"] {
        steps += &format!("[{flags}] ");
        namespace.apply(format!("istio --proxy sidecar {flags}").trim());
        let [patched, unpatched] = [true, false].map(|is| namespace.istio("", is, &gates));
        let is_live = flags.contains(LIVE);
        expect(patched, if is_live { &live } else { &exported }, &steps);
        expect(unpatched, &exported[..if is_live { 1 } else { 2 }], &steps);
    }

    let on_disk = format!("{LIVE} --module-dir /opt");
    for flags in ["", LIVE, "", &on_disk] {
        namespace.apply(format!("envoy-gateway {flags}").trim());
        let chain = |attached| namespace.envoy_gateway("eg", attached, &gates);
        if flags.is_empty() {
            expect(chain(Attachment::Whole), &exported, flags);
        } else {
            expect(chain(Attachment::Whole), &live, flags);
            assert_eq!(ours(&chain(Attachment::None)).len(), 1, "{flags}");
        }
    }
}

#[test]
fn no_two_targets_share_an_object() {
    let project = Project::new(POLICIES);
    let mut names = std::collections::BTreeSet::new();
    for target in [
        "istio",
        "istio -l istio=other",
        "istio --gateway sidecars",
        "istio --proxy waypoint",
        "istio --proxy sidecar",
        "istio --proxy sidecar -l app=a_b",
        "istio --proxy sidecar -l app=a.b",
        "istio --proxy sidecar -l istio=other",
        "envoy-gateway --listener http,api-http",
        "envoy-gateway --gateway api",
    ] {
        for object in project.documents(target) {
            let name = format!("{} {}", object["kind"], object["metadata"]["name"]);
            assert!(names.insert(name.clone()), "{target}: {name}");
        }
    }
    let [one, other] = ["a=1,b=2", "b=2,a=1"].map(|l| project.export(&format!("istio -l {l}")));
    assert_eq!(one, other);
}

#[test]
fn the_envoy_proxy_replaces_nothing_of_the_classs_but_the_order() {
    let project = Project::new(POLICIES);
    for (flags, workload) in [
        (LIVE, "envoyDeployment"),
        ("--daemon-set", "envoyDaemonSet"),
    ] {
        let proxy = &project.documents(&format!("envoy-gateway {flags}"))[0];
        assert_eq!(proxy["spec"]["mergeType"], "StrategicMerge");
        assert_eq!(find(proxy, workload).len(), 1);
        for key in ["bootstrap", "extraArgs", "replicas", "envoyService"] {
            assert!(find(proxy, key).is_empty(), "{key}");
        }
    }
}
