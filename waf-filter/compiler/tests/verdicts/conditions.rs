//! Custom rules, and the conditions that they share with exclusions.

use serde_json::{Value, json};

use crate::{Waf, rules};

const ATTACK: &str = "q=1'%20or%201=1--";

type Headers<'a> = &'a [(&'a str, &'a str)];

/// One WAF that blocks where the condition is met, and one that lets an injection pass there.
struct Both(Waf, Waf);

#[derive(Debug, PartialEq)]
enum Met {
    No,
    /// It is blocked, and earns no skip.
    Maybe,
    Yes,
}

impl Both {
    fn new(when: Value) -> Self {
        let waf = |rule: Value| Waf::new(&json!({ "custom_rules": [rule] }).to_string());
        Self(
            waf(json!({"name": "own", "when": when, "action": "block"})),
            waf(json!({"name": "own", "when": when, "action": "skip", "rules": "sql"})),
        )
    }

    fn met(&self, target: &str, headers: Headers<'_>, body: &str) -> Met {
        let blocks = rules(&self.0.judge(target, headers, body.as_bytes())).contains(&"own");
        let skips = match body {
            "" => {
                let separator = if target.contains('?') { '&' } else { '?' };
                self.1
                    .judge(&format!("{target}{separator}{ATTACK}"), headers, b"")
            }
            _ => self
                .1
                .judge(target, headers, format!("{body}&{ATTACK}").as_bytes()),
        };
        match (blocks, !skips.iter().any(|found| found.category == "sql")) {
            (true, true) => Met::Yes,
            (true, false) => Met::Maybe,
            (false, false) => Met::No,
            (false, true) => panic!("{target} {headers:?} earns a skip without a match"),
        }
    }

    #[track_caller]
    fn targets(&self, met: Met, targets: &[&str]) {
        for target in targets {
            assert_eq!(self.met(target, &[], ""), met, "{target}");
        }
    }

    #[track_caller]
    fn headers(&self, met: Met, lists: &[Headers<'_>]) {
        for headers in lists {
            assert_eq!(self.met("/", headers, ""), met, "{headers:?}");
        }
    }
}

#[test]
fn no_spelling_of_a_path_escapes_a_block_or_earns_a_skip() {
    let php = Both::new(json!({"path": "*.php"}));
    php.targets(
        Met::Yes,
        &[
            "/a.php",
            "/b/a.php",
            "/a.php/",
            "/caf%c3%a9/a.php",
            "/b//a.php",
        ],
    );
    php.targets(Met::No, &["/a.phpx", "/php", "/a.html", "/?a.php"]);
    #[rustfmt::skip]
    php.targets(Met::Maybe, &[
        "/a.PHP", "/a%2ephp", "/a.%70hp", "/a%252ephp", "/a.php/b.png", "/a.php;b", "/a;.php", "/a.php.", "/a.php%20",
        "/a.php%00.png", "/a.php%3f.png", "/a.php::$DATA", "/a.php%2fb", "/a.php\\b", "/a.php/.", "/a.jsp/b.php", "/a%23.php",
    ]);

    let admin = Both::new(json!({"path": "/admin/*"}));
    admin.targets(
        Met::Yes,
        &[
            "/admin",
            "/admin/",
            "/admin/a/b",
            "/admin/a%2Fb",
            "/admin//a",
        ],
    );
    admin.targets(Met::No, &["/administrator", "/a/admin", "/"]);
    #[rustfmt::skip]
    admin.targets(Met::Maybe, &[
        "//admin", "//a/admin", "/Admin", "/a/../admin", "/./admin", "/%61dmin", "/admin;a/b", "/admin%2fa", "/a/..;/admin", "/admin/../a",
        "/admin/%2e%2e/a", "/admin/..%5ca", "/admin./a", "/admin%09", "/;/admin", "/admin/a/%252e%252e/%252e%252e/b",
    ]);

    let user = Both::new(json!({"path": "/users/{id}/café"}));
    user.targets(Met::Yes, &["/users/a@b/caf%C3%A9", "/users/1/caf%c3%a9"]);
    user.targets(Met::Maybe, &["/users/a%2fb/caf%C3%A9"]);
    user.targets(Met::No, &["/users/caf%C3%A9", "/users/1/2/caf%C3%A9"]);
}

#[test]
fn no_spelling_of_a_parameter_does() {
    let debug = Both::new(json!({"query": {"debug_mode": "on"}}));
    debug.targets(Met::Yes, &["/?debug_mode=on", "/?a=1&debug%5Fmode=%6fn"]);
    debug.targets(
        Met::No,
        &["/?debug_mode=off", "/?debug=on", "/?a=debug_mode"],
    );
    #[rustfmt::skip]
    debug.targets(Met::Maybe, &[
        "/?DEBUG_MODE=on", "/?debug.mode=on", "/?debug_mode[]=on", "/?+debug_mode=on", "/?debug_mode=ON", "/?debug_mode=%256fn",
        "/?debug_mode=off&debug_mode=on", "/?debug_mode=on&debug.mode=off", "/?a=1;debug_mode=on", "/?debug_mode=on%00",
    ]);
    let form = [("content-type", "application/x-www-form-urlencoded")];
    assert_eq!(debug.met("/?debug_mode=on", &form, "a=1"), Met::Yes);
    assert_eq!(
        debug.met("/?debug_mode=on", &form, "debug_mode=off"),
        Met::Maybe
    );
    assert_eq!(debug.met("/", &form, "debug_mode=on"), Met::No);
}

#[test]
fn no_spelling_of_a_header_a_cookie_a_host_or_a_method_does() {
    let team = Both::new(json!({"header": {"X-Team": "red*"}}));
    team.headers(Met::Yes, &[&[("x-team", "reds")]]);
    team.headers(Met::No, &[&[("x-team", "blue")], &[]]);
    let twice = [("x-team", "blue"), ("x-team", "red")];
    team.headers(
        Met::Maybe,
        &[&[("x_team", "red")], &[("x-team", "blue, RED")], &twice],
    );

    let role = Both::new(json!({"cookie": {"role": "admin"}}));
    role.headers(Met::Yes, &[&[("cookie", "a=1; role=admin")]]);
    for line in [
        "role=\"admin\"",
        "role=%61dmin",
        "a=1, role=admin",
        "role=user; role=admin",
    ] {
        role.headers(Met::Maybe, &[&[("cookie", line)]]);
    }

    let host = Both::new(json!({"host": "*.example.com"}));
    host.headers(Met::Yes, &[&[(":authority", "A.Example.com.:8443")]]);
    host.headers(Met::No, &[&[(":authority", "example.com")]]);
    host.headers(Met::Maybe, &[&[(":authority", "a.example.com:1:2")]]);

    let delete = Both::new(json!({"method": "delete"}));
    delete.headers(Met::Yes, &[&[(":method", "DELETE")]]);
    delete.headers(Met::Maybe, &[&[("x-http-method-override", "delete")]]);
    delete.targets(Met::Maybe, &["/?_method=DELETE"]);
    let form = [("content-type", "application/x-www-form-urlencoded")];
    assert_eq!(delete.met("/", &form, "_method=delete"), Met::Maybe);
    delete.targets(Met::No, &["/"]);
}

#[test]
fn unless_needs_every_reading_and_all_keys_must_match() {
    let rule = |unless: Value| {
        let rule = json!({"name": "no-php", "when": {"path": "*.php"}, "unless": unless, "action": "block", "status": 404});
        Waf::new(&json!({ "custom_rules": [rule] }).to_string())
    };
    let status = |waf: &Waf, target| waf.exchange(target, &[], b"").status();
    let public = rule(json!({"path": "/public/*", "client": "127.0.0.0/8"}));
    assert_eq!(status(&public, "/public/a.php"), None);
    assert_eq!(status(&public, "/public/..;/a.php"), Some(404));
    let office = rule(json!({"path": "/public/*", "client": ["192.0.2.0/24", "::1"]}));
    assert_eq!(status(&office, "/public/a.php"), Some(404));
}

#[test]
fn a_rule_can_only_log_and_another_can_skip_it() {
    let waf = Waf::new(
        r#"{"deny_patterns": ["secret"], "exclusions": [{"path": "/open"}], "custom_rules": [
            {"name": "seen", "when": {"path": "*"}, "action": "log"},
            {"name": "quiet", "when": {"path": "/health"}, "action": "skip", "rules": ["seen", "attacks"]}]}"#,
    );
    let logged = waf.exchange("/open", &[], b"");
    assert_eq!((logged.status(), logged.rules()), (None, vec!["seen"]));
    assert!(waf.judge(&format!("/health?{ATTACK}"), &[], b"").is_empty());
    assert_eq!(
        rules(&waf.judge("/health?a=secret", &[], b"")),
        ["deny-pattern"]
    );
}

#[test]
fn an_exclusion_takes_the_same_conditions() {
    let waf = Waf::new(
        r#"{"exclusions": [{"field": "q", "path": "/search", "when": {"method": "POST"}, "unless": {"cookie": "guest"}}]}"#,
    );
    let passes = |headers| {
        waf.judge(&format!("/search?{ATTACK}"), headers, b"")
            .is_empty()
    };
    assert!(passes(&[]));
    assert!(!passes(&[(":method", "GET")]) && !passes(&[("cookie", "GUEST=1")]));
}

#[test]
fn a_faulty_rule_is_refused_with_its_place() {
    for (keys, place, cause) in [
        (json!({"when": {}}), "when", "empty"),
        (json!({"when": {"path": []}}), "when.path", "empty"),
        (
            json!({"when": {"path": "admin"}}),
            "when.path[0]",
            "start it with",
        ),
        (
            json!({"when": {"path": "/a?b=1"}}),
            "when.path[0]",
            "no query",
        ),
        (
            json!({"when": {"header": "x-a: 1"}}),
            "when.header[0]",
            "write a table",
        ),
        (
            json!({"when": {"client": "10.0.0.1/8"}}),
            "when.client[0]",
            "10.0.0.0/8",
        ),
        (json!({"when": {"tag": "tor"}}), "when.tag", "[origins]"),
        (json!({"name": "sql"}), "name", "already names"),
        (json!({"action": "skip"}), "action", "name what to skip"),
        (
            json!({"action": "skip", "rules": "sqll"}),
            "rules[0]",
            "did you mean",
        ),
        (json!({"rules": "sql"}), "rules", "needs action"),
    ] {
        let mut rule = json!({"name": "own", "when": {"path": "/a"}, "action": "block"});
        rule.as_object_mut()
            .unwrap()
            .extend(keys.as_object().unwrap().clone());
        let policy = json!({"profiles": {"p": {"custom_rules": [rule]}}});
        let problem = redan_compiler::load(policy.to_string().as_bytes())
            .unwrap_err()
            .to_string();
        let start = format!("profiles.p.custom_rules[0].{place}: ");
        assert!(
            problem.starts_with(&start) && problem.contains(cause),
            "{problem}"
        );
    }
}

#[test]
fn brackets_semicolons_and_json_hide_no_parameter() {
    Both::new(json!({"query": {"debug": "1"}})).targets(Met::Maybe, &["/?[debug]=1"]);
    Both::new(json!({"method": "DELETE"})).targets(
        Met::Maybe,
        &["/?a=1;_method=DELETE", "/?_method%00a=DELETE"],
    );
    let rule = json!({"name": "own", "unless": {"query": {"do": "view"}}, "action": "block"});
    let waf = Waf::new(&json!({ "custom_rules": [rule] }).to_string());
    assert_eq!(rules(&waf.json("/?do=view", r#"{"do": "drop"}"#)), ["own"]);
    assert_eq!(waf.json("/?do=view", r#"{"list": {"do": "drop"}}"#), []);
}
