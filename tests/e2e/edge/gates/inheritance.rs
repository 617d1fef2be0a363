//! A route keeps the protection around it.

use std::fs;

use redan_harness::{Origin, Site};
use serde_json::{Value, json};

use super::issuer::{Key, LOCAL};
use super::{budget, from, gateway};
use crate::site;

const ATTACK: &str = "?q=1'%20or%20'1'='1";
const SHOP: (&str, &str) = ("host", "shop.test");

fn printed(site: &Site, command: &str, arguments: &[&str]) -> String {
    let output = site.command(command).args(arguments).output().unwrap();
    assert!(!output.stdout.is_empty(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn a_route_takes_what_it_does_not_set_from_the_route_around_it() {
    let origin = Origin::saying("ok").await;
    let shop = format!(
        "hosts = ['shop.test']\nprefix_rewrite = '/shop'\n{}",
        budget(4)
    );
    let routes = [
        ("/{*rest}", "waf_profile = 'site'\ndeny = ['127.0.0.9']"),
        ("/wp-login.php", "rate_limit_rps = 100"),
        ("/hooks/{*rest}", "waf_profile = false\ndeny = false"),
        ("/hooks/{id}", ""),
        ("/beta/{*rest}", "waf_shadow = true"),
        ("/beta/new", ""),
        ("/beta/done", "waf_profile = 'site'"),
        ("/admin/{*rest}", "allow = ['127.0.0.2']"),
        ("/admin/health", "allow = false"),
        ("/api/{*rest}", "auth_profile = 'api'"),
        ("/api/orders", "timeout_secs = 5"),
        ("/api/status", "auth_profile = false"),
        ("/{*rest}", &shop),
    ];
    let docs =
        "[[route]]\nhosts = ['docs.test']\npath = '/{*rest}'\nmode = 'static'\nroot = 'public'";
    let site = site(&format!(
        "{}{docs}\n[waf_profile.site]\n[auth_profile.api]\n{LOCAL}",
        gateway(&origin, "", &routes)
    ));
    site.write("keys.json", Key::generate().jwks());
    fs::create_dir_all(site.path("public/admin")).unwrap();
    site.write("public/admin/a.txt", "for admins");
    let redan = site.run().await;
    let status = async |peer, target: &str| from(peer, &redan, target, &[]).await.status;

    for (path, attacked, denied) in [
        ("/wp-login.php", 400, 403),
        ("/hooks/a/b", 200, 200),
        ("/hooks/a", 200, 200),
        ("/beta/new", 200, 403),
        ("/beta/done", 400, 403),
        ("/admin/health", 400, 403),
    ] {
        assert_eq!(status(1, path).await, 200, "{path}");
        assert_eq!(
            status(1, &format!("{path}{ATTACK}")).await,
            attacked,
            "{path}"
        );
        assert_eq!(status(9, path).await, denied, "{path}");
    }
    assert_eq!(status(1, "/api/orders").await, 401);
    assert_eq!(status(1, "/api/status").await, 200);

    // A host's route for all paths inherits path by path, and stays one route otherwise.
    let shop = async |peer, target: &str| from(peer, &redan, target, &[SHOP]).await.status;
    assert_eq!(shop(3, &format!("/{ATTACK}")).await, 400);
    assert_eq!(shop(3, "/api/orders").await, 401);
    assert_eq!(shop(3, "/admin/users").await, 403);
    for path in ["/admin/users", "/", "/admin/health", "/hooks/a"] {
        assert_eq!(shop(2, path).await, 200);
        assert_eq!(origin.last().target, format!("/shop{path}"));
    }
    assert_eq!(shop(2, "/beta/new").await, 429);
    let docs = async |peer| from(peer, &redan, "/admin/a.txt", &[("host", "docs.test")]).await;
    assert_eq!(docs(1).await.status, 403);
    assert_eq!(docs(2).await.text(), "for admins");

    let listed = printed(&redan, "check", &[]);
    for expected in [
        "Routes: 14 ",
        "/wp-login.php inherits waf_profile = \"site\" from /{*rest}",
        "/beta/new inherits waf_shadow = true from /beta/{*rest}",
        "shop.test/admin/{*rest} inherits allow = [\"127.0.0.2\"] from /admin/{*rest}",
    ] {
        assert!(listed.contains(expected), "{expected}: {listed}");
    }
    assert!(!listed.contains("/hooks/{id} inherits"), "{listed}");
    let explained = printed(&redan, "explain", &["http://shop.test/api/orders"]);
    let source = "Inherits auth_profile = \"api\" from /api/{*rest}";
    assert!(explained.contains(source), "{explained}");
}

#[test]
fn without_listeners_a_route_that_names_no_profile_leaves_the_waf_on() {
    let site = site("");
    site.write(
        "redan.toml",
        "[waf_profile.site]\n[cache_profile.assets]
        [[route]]\nhosts = ['a.test']\nwaf_profile = 'site'
        [[route]]\nenvoy_route = 'assets'\ncache_profile = 'assets'
        [[route]]\nenvoy_route = 'hooks'\nwaf_profile = false",
    );
    for (host, route, verdict, source) in [
        ("a.test", "assets", "block", json!("a.test/{*rest}")),
        ("b.test", "assets", "block", json!("the default")),
        ("a.test", "hooks", "pass", Value::Null),
    ] {
        let url = format!("http://{host}/{ATTACK}");
        let explained = printed(&site, "explain", &[&url, "--envoy-route", route, "--json"]);
        let explained: Value = serde_json::from_str(&explained).unwrap();
        assert_eq!(explained["route"], route);
        assert_eq!(explained["verdict"], verdict, "{explained}");
        assert_eq!(explained["inherited"][0]["from"], source);
    }
    assert!(printed(&site, "check", &[]).contains("assets inherits waf_profile"));
}
