//! What `redan check` and `redan export` say about a route's actions.

use redan_harness::Site;

use super::route;
use crate::site;

const APP: &str = "[upstreams]\napp = ':1'\n";

fn check(site: &Site) -> (bool, String) {
    let output = site.command("check").output().unwrap();
    let said = [output.stdout, output.stderr].concat();
    (output.status.success(), String::from_utf8(said).unwrap())
}

#[test]
fn each_fault_names_its_line_and_cause() {
    let site = site("");
    let proxied = [
        ("rewrite = 'v2'", 6, "starts with `/`"),
        ("rewrite = '/{idd}'", 6, "did you mean `{id}`?"),
        ("rewrite = '/{*rest}/x'", 6, "whole last segment"),
        ("rewrite = '/a/../{id}'", 6, "`..`"),
        ("rewrite = '/.{id}'", 6, "run together"),
        ("rewrite = '/{id}e'", 6, "run together"),
        ("rewrite = '/%2{id}'", 6, "`%25`"),
        ("rewrite = '/a?id={id}'", 6, "its own query"),
        ("rewrite = '/a'\nprefix_rewrite = '/b'", 7, "not both"),
        ("host_rewrite = 'http://a.test'", 6, "is a host"),
        ("split = { app = 1 }", 6, "not both"),
        (
            "request_headers.set.x-real-ip = '$remote_addr'",
            3,
            "`X-Forwarded-For`",
        ),
        (
            "request_headers.set.authorization = 'hunter2 ${TOKEN}'",
            3,
            "no variables",
        ),
        (
            "response_headers.add.vary = '$http_origin'",
            6,
            "`$http_origin`",
        ),
        ("rewrite = '/v2/$1'", 6, "parameters of `path`"),
        ("host_rewrite = '$host'", 6, "the client's `Host`"),
        (
            "csp = \"script-src 'nonce-$request_id'\"",
            6,
            "no variables",
        ),
        ("redirect = '/'", 5, "no effect on a redirect"),
        ("redirect_status = 301", 6, "needs a `redirect`"),
        ("timeout_secs = -1", 6, "must be from"),
        (
            "request_headers.set.Host = 'hunter2'",
            3,
            "use `host_rewrite`",
        ),
        (
            "request_headers.set.x-key = \"hunter2\\nb: c\"",
            3,
            "line break",
        ),
        (
            "request_headers.remove = ['x-client-cert-fingerprint']",
            3,
            "Redan sets it",
        ),
        ("request_headers.add.x-envoy-retry-on = 'a'", 3, "Envoy's"),
        (
            "response_headers = { remove = ['Content-Length'] }",
            6,
            "frames",
        ),
        (
            "response_headers = { remove = [':status'] }",
            6,
            "not a header's name",
        ),
        (
            "response_headers = { set.a = '1', remove = ['A'] }",
            6,
            "twice",
        ),
    ]
    .map(|(keys, line, cause)| (format!("upstream = 'app'\n{keys}"), line, cause));
    let others = [
        ("split = { ap = 1 }", 5, "did you mean `app`?"),
        ("split = { app = 0 }", 5, "above 0"),
        ("redirect = '//evil.test'", 5, "`//`"),
        ("redirect = 'https://{id}.a.test/'", 5, "in the host"),
        ("redirect = 'a.test/x'", 5, "starts with"),
        ("redirect = '/?id={id}'", 5, "cannot use parameters"),
        ("redirect = '/'\nredirect_status = 200", 6, "301, 302"),
        (
            "mode = 'static'\nroot = 'a'\nrewrite = '/'",
            7,
            "static route",
        ),
    ]
    .map(|(keys, line, cause)| (keys.to_owned(), line, cause));
    for (keys, line, cause) in proxied.into_iter().chain(others) {
        site.save(&format!(
            "{APP}[[route]]\npath = '/u/{{id}}/{{*rest}}'\n{keys}"
        ));
        let (passed, error) = check(&site);
        let is_placed = error.contains(&format!("redan.toml:{line}:"));
        assert!(
            !passed && is_placed && error.contains(cause),
            "{keys}: {error}"
        );
        assert!(!error.contains("hunter2"), "{error}");
    }

    site.write("redan.toml", "[[route]]\npath = '/a'\nrewrite = '/b'");
    let (passed, error) = check(&site);
    assert!(!passed && error.contains("without listeners"), "{error}");

    let keys = "mode = 'static_cache'\nresponse_headers.remove = ['Set-Cookie']";
    site.save(&(APP.to_owned() + &route("/a", keys)));
    let (passed, warning) = check(&site);
    assert!(passed && warning.contains("made for one user"), "{warning}");

    for (value, is_doubtful) in [
        ("%REQ(host)%", true),
        ("$mine", true),
        ("id-$connection", true),
        ("https://{host}", true),
        ("$2a$10$x 5%", false),
    ] {
        let keys = format!("request_headers.set.x-a = '{value}'");
        site.save(&(APP.to_owned() + &route("/a", &keys)));
        let (passed, said) = check(&site);
        assert!(passed && !said.contains(value), "{said}");
        assert_eq!(
            said.contains("looks like a variable"),
            is_doubtful,
            "{said}"
        );
    }
}

#[test]
fn export_names_the_gates_and_actions_that_stay_behind() {
    let keys = "mode = 'static_cache'\nallow = ['10.0.0.0/8']\nrewrite = '/b'";
    let moved = "[[route]]\npath = '/old'\nredirect = '/a'";
    let site = site(&format!("{APP}{}{moved}", route("/a", keys)));
    let mut export = std::process::Command::new(crate::REDAN);
    let export = export.args(["export", "envoy", "--config"]);
    let output = export.arg(site.path("redan.toml")).output().unwrap();
    let notes = String::from_utf8(output.stderr).unwrap();
    for expected in [
        "warning: the route `/a` loses `allow`",
        "`/a`: `rewrite`",
        "`/old`: `redirect`",
    ] {
        assert!(notes.contains(expected), "{notes}");
    }
    assert!(!notes.contains("static route"), "{notes}");
}
