//! Files without listeners, and groups of nodes.

use crate::ports::Identity;
use crate::source::SourceFile;
use crate::{Config, Diagnostic, Role};

const FILE: &str = "[nodes.shop]
identities = ['spiffe://a.test/ns/shop/**', 'till.a.test']
[nodes.rest]
identities = ['spiffe://a.test/**', '*.a.test']
[waf_profile.common]
[waf_profile.strict]
[cache_profile.pages]
[[route]]
hosts = ['a.test', 'b.test']
waf_profile = 'common'
[[route]]
hosts = ['a.test']
nodes = ['shop']
waf_profile = 'strict'
[[route]]
envoy_route = 'assets*'
nodes = ['rest']
cache_profile = 'pages'
";

fn load(role: Role, text: &str) -> Result<Config, Diagnostic> {
    let source = SourceFile::new("redan.toml".as_ref(), text);
    Config::from_source(
        role,
        &source,
        &mut Default::default(),
        &mut Default::default(),
    )
}

/// The WAF's rules and profiles, then the cache's.
fn shown(text: &str, group: Option<&str>) -> [String; 4] {
    let config = load(Role::Serve, text).unwrap();
    assert!(config.warnings.is_empty(), "{:?}", config.warnings);
    let policies = config.policies(group).unwrap();
    let rules = |rules: &[redan_routing::Rule]| {
        let rule = |rule: &redan_routing::Rule| {
            assert_eq!(rule.off, rule.profile.is_none());
            let parts = rule.route.iter().chain(&rule.hosts).chain(&rule.path);
            let selector: String = parts.map(String::as_str).collect();
            format!("{selector}={}", rule.profile.as_deref().unwrap_or("off"))
        };
        Vec::from_iter(rules.iter().map(rule)).join(" ")
    };
    [
        rules(&policies.waf.select),
        Vec::from_iter(policies.waf.profiles.keys().cloned()).join(" "),
        rules(&policies.cache.select),
        Vec::from_iter(policies.cache.profiles.keys().cloned()).join(" "),
    ]
}

#[test]
fn a_group_gets_its_own_routes_before_the_common_ones_and_no_other_profile() {
    assert_eq!(
        shown(FILE, Some("shop")),
        [
            "b.test=common a.test=strict",
            "common strict",
            "b.test=off a.test=off",
            "static_cache"
        ]
    );
    assert_eq!(
        shown(FILE, Some("rest")),
        [
            "a.testb.test=common",
            "common",
            "a.testb.test=off assets*=pages",
            "pages"
        ]
    );
    assert_eq!(shown(FILE, None)[..2], ["a.testb.test=common", "common"]);
}

#[test]
fn the_most_specific_pattern_chooses_the_group() {
    let membership = load(Role::Serve, FILE).unwrap().membership;
    for (names, expected) in [
        (&["spiffe://a.test/ns/shop/sa/x"][..], Some("shop")),
        (&["spiffe://a.test/ns/blog/sa/x"], Some("rest")),
        (
            &["spiffe://a.test/ns/blog/sa/x", "till.a.test"],
            Some("shop"),
        ),
        (&["other.a.test"], Some("rest")),
        (&["spiffe://b.test/ns/shop/sa/x"], None),
        (&[], None),
    ] {
        let names = Vec::from_iter(names.iter().map(|name| Identity::parse(name).unwrap()));
        let expected = expected.map(|name| Some(name.to_owned()));
        assert_eq!(membership.group_of(&names), expected, "{names:?}");
    }
}

#[test]
fn without_routes_a_lone_profile_or_the_default_is_for_every_request() {
    assert_eq!(
        shown("[waf_profile.api]", None),
        ["*=api", "api", "", "static_cache"]
    );
    assert_eq!(shown("[cache_profile.all]", None), ["", "", "*=all", "all"]);
    let defaults = "[waf_profile.default]\n[cache_profile.default]";
    assert_eq!(shown(defaults, None), ["", "default", "", "default"]);
}

#[test]
fn a_gateways_cache_profile_called_default_caches_only_its_routes() {
    let text = "[server]\nlisten_http = '127.0.0.1:80'\n[upstreams]\napp = ':1'\n\
                [cache_profile.default]\n\
                [[route]]\npath = '/a'\nupstream = 'app'\ncache_profile = 'default'";
    assert_eq!(shown(text, None), ["/a=off", "", "/a=default_", "default_"]);
}

#[test]
fn each_fault_names_its_cause() {
    let edit = |from, to| FILE.replacen(from, to, 1);
    let server = "[server]\nlisten_http = '127.0.0.1:80'\n[upstreams]\napp = ':1'\n";
    let gateway = |route: &str| format!("{server}[[route]]\nupstream = 'app'\n{route}");
    for (text, cause) in [
        (String::new(), "there are no routes"),
        ("[xds]\n[cache]".to_owned(), "there are no routes"),
        (format!("{server}[waf_profile.a]"), "there are no routes"),
        (
            "[waf_profile.a]\n[waf_profile.b]".to_owned(),
            "no route to choose",
        ),
        (edit("['shop']", "['shp']"), ":13:9: unknown nodes `shp`"),
        (edit("['shop']", "[]"), ":13:9: `nodes` is empty"),
        (edit("nodes = ['shop']", ""), "duplicates route 1"),
        (
            edit("'*.a.test'", "'Till.a.test'"),
            "is also in the group `rest`",
        ),
        (
            edit("till.", "till*."),
            ":2:45: `till*.a.test` is not valid",
        ),
        (edit("assets*", "a*s"), ":16:15: `*` can only end"),
        (
            edit("envoy_route", "path = '/'\nenvoy_route"),
            "keep one of the three",
        ),
        (edit("envoy_route = 'assets*'", ""), "selects no requests"),
        (
            format!("{FILE}[waf_profile.unused]\nblock_status = 7"),
            ":20:",
        ),
        (
            format!("{FILE}[xds]\nmodules = 'wasm'"),
            ":20:11: `modules` is the absolute",
        ),
        (gateway("envoy_route = 'a'"), "come from elsewhere"),
        (
            gateway("path = '/'\nnodes = ['a']"),
            "the same on every node",
        ),
    ] {
        let error = load(Role::Serve, &text).err().expect(cause).to_string();
        assert!(error.contains(cause), "{error}");
    }
    let error = load(Role::Run, FILE).err().unwrap().to_string();
    assert!(
        error.contains("no listeners") && error.contains("`redan serve`"),
        "{error}"
    );
}
