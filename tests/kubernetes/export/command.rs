//! What the command prints and refuses. None of this needs a tool.

use serde_json::json;

use super::{POLICIES, Project, find};

#[test]
fn the_json_holds_only_what_the_file_says_in_whatever_order() {
    let project = Project::new(POLICIES);
    let waf = project.filter_config("waf");
    let select = json!([
        {"path": "/api/{*rest}", "profile": "api"},
        {"path": "/{*rest}", "skip": true},
    ]);
    let profiles = json!({"api": {"block_status": 403}});
    assert_eq!(
        waf,
        json!({"host_buffer_kb": 32, "profiles": profiles, "select": select})
    );
    let cache = project.filter_config("cache");
    assert_eq!(
        Vec::from_iter(cache.as_object().unwrap().keys()),
        ["profiles", "select"]
    );

    let last = "[[route]]\npath = '/{*rest}'\nwaf_profile = false\n";
    let moved = Project::new(&format!("{last}{}", POLICIES.replace(last, "")));
    assert_eq!(moved.export("envoy"), project.export("envoy"));

    for (filter, key) in [("waf", "packed_files"), ("cache", "max_memory_mb")] {
        let schema = &project.documents(&format!("schema {filter}"))[0];
        assert!(schema["properties"][key].is_object(), "{filter}");
    }
}

#[test]
fn a_group_gets_its_own_routes() {
    let project = Project::new(&format!(
        "{POLICIES}[nodes.edge]\nidentities = ['edge.test']\n\
         [[route]]\npath = '/edge'\nnodes = ['edge']\nwaf_profile = 'api'"
    ));
    assert!(
        project
            .export("filter-config waf --nodes edge")
            .contains("/edge")
    );
    let (json, notes) = project.export_with_notes("filter-config waf");
    assert!(
        !json.contains("/edge") && notes.contains("--nodes"),
        "{notes}"
    );
    assert!(project.refusal("envoy --nodes egde").contains("`edge`"));
}

#[test]
fn it_says_what_it_leaves_out() {
    let project = Project::new(
        "[server]\nlisten_https = '127.0.0.1:8443'\n\
         [tls]\ncert_path = 'tls.crt'\nkey_path = 'tls.key'\n[waf_profile.site]\n\
         [[route]]\npath = '/{*rest}'\nmode = 'static'\nroot = 'site'\nwaf_profile = 'site'",
    );
    let certificate = redan_harness::Certificate::new("localhost");
    project.write("tls.crt", &certificate.pem);
    project.write("tls.key", &certificate.key_pem);
    std::fs::create_dir(project.path("site")).unwrap();
    project.write("site/index.html", "hello");
    let (snippets, notes) = project.export_with_notes("envoy");
    assert!(snippets.contains("redan.waf") && !snippets.contains("redan.cache"));
    for part in [
        "[tls]",
        "static route `/{*rest}`",
        "no route uses redan-cache",
    ] {
        assert!(notes.contains(part), "{notes}");
    }
}

#[test]
fn on_envoy_gateway_the_filters_go_first_only_without_a_cache() {
    let sides = |config| {
        let proxy = &Project::new(config).documents("envoy-gateway").into();
        ["before", "after"].map(|side| find(proxy, side).last().copied().cloned())
    };
    let gate = |name| Some(json!(format!("envoy.filters.http.{name}")));
    assert_eq!(sides("[waf_profile.default]"), [gate("ext_authz"), None]);
    assert_eq!(sides(POLICIES), [None, gate("bandwidth_limit")]);
}

#[test]
fn a_route_that_would_lose_its_address_list_is_exported_only_on_request() {
    let project = Project::new(
        "[server]\nlisten_http = '127.0.0.1:8080'\n[upstreams]\napp = 'http://127.0.0.1:3000'\n\
         [[route]]\npath = '/a'\nupstream = 'app'\nmode = 'static_cache'\nallow = ['10.0.0.0/8']",
    );
    for host in ["envoy", "istio", "envoy-gateway"] {
        assert!(project.refusal(host).contains("--without-gates"), "{host}");
        let exported = project.export(&format!("{host} --without-gates"));
        assert!(exported.contains("static_cache"), "{host}");
    }
}

#[test]
fn what_would_protect_nothing_is_refused() {
    let project = Project::new(POLICIES);
    for (arguments, cause) in [
        ("istio --proxy waypoint -l a=b", "ignores selectors"),
        (
            "istio --proxy waypoint --kind EnvoyFilter",
            "a waypoint takes",
        ),
        ("istio --proxy sidecar --gateway g", "belong to no Gateway"),
        ("istio --kind envoy-filter --pull-secret s", "cannot name"),
        ("istio -l a=b,a=c", "twice"),
        ("istio -l app", "such as app=shop"),
        ("istio --name Redan", "lower-case"),
        ("istio --registry r.test/redan-waf:1", "without the image's"),
        ("istio --registry https://r.test", "write a host"),
        ("istio --module-url m.test/a", "http://"),
        ("istio --patch", "--live"),
        ("istio --trusted-proxies 10.0.0.0/8", "for sidecars"),
        (
            "istio --proxy sidecar --trusted-proxies ::/0",
            "every client",
        ),
        ("istio --proxy sidecar --trusted-proxies nginx", "spiffe://"),
        ("istio --live r.test:1 --module-url http://m.test", "mount"),
        ("envoy --live redan.test", "with a port"),
        ("envoy --live redan.test:1 --plaintext", "loopback"),
        ("envoy --config missing.toml", "missing.toml"),
        ("modules redan.toml", "cannot write"),
    ] {
        let refusal = project.refusal(arguments);
        assert!(refusal.contains(cause), "{arguments}: {refusal}");
    }
    let idle = Project::new("[[route]]\npath = '/'");
    assert!(idle.refusal("istio").contains("nothing to export"));
}
