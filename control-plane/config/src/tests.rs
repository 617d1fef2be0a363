use crate::Config;

const FILE: &str = r#"[server]
listen_http = "127.0.0.1:8080"
xff_mode = "append"
[upstreams]
backend = "http://127.0.0.1:8000"
[waf_profile.api]
mode = "balanced"
[[route]]
path = "/api/{*rest}"
upstream = "backend"
waf_profile = "api"
[[route]]
path = "/{*rest}"
hosts = ["a.test"]
upstream = "backend"
"#;

fn error(from: &str, to: &str) -> String {
    let outcome = Config::from_text(&FILE.replacen(from, to, 1));
    outcome
        .err()
        .unwrap_or_else(|| panic!("accepted {to}"))
        .to_string()
}

#[test]
fn a_fault_shows_its_line_a_caret_and_a_suggestion() {
    let expected = "(built-in):11:1: unknown key `waf_profil`
   11 | waf_profil = \"api\"
      | ^^^^^^^^^^
      = did you mean `waf_profile`?";
    assert_eq!(error("waf_profile = ", "waf_profil = "), expected);
}

#[test]
fn each_fault_names_its_line_and_cause() {
    let xff = "xff_mode = \"append\"";
    for (from, to, line, cause) in [
        ("[server]", "[sever]", 1, "did you mean `server`?"),
        ("127.0.0.1:8080", "8080", 2, "not an IP address with a port"),
        ("listen_http", "listen_https", 2, "needs a certificate"),
        ("append", "apend", 3, "did you mean `append`?"),
        (xff, "workers = 0", 3, "between 1 and"),
        (xff, "trusted_proxies = ['10.0.0/8']", 3, "not an address"),
        (xff, "trusted_proxies = ['::/0']", 3, "every client"),
        (xff, "[admin]\nlisten = ':9900'", 4, "loopback"),
        (xff, "[xds]\nlisten = '0.0.0.0:18000'", 4, "loopback"),
        (
            xff,
            "[xds]\nlisten = '127.0.0.1:8080'",
            4,
            "`server.listen_http`",
        ),
        (xff, "[cache]\nmax_memory_mb = 0", 4, "max_memory_mb"),
        ("http://", "ftp://", 5, "http:// or https://"),
        (":8000", ":80000", 5, "port"),
        (":8000", ":8000/app", 5, "cannot have a path"),
        (
            "\"http://127.0.0.1:8000\"",
            "{ uri = ':1' }",
            5,
            "did you mean `url`?",
        ),
        ("balanced", "balansed", 7, "did you mean `balanced`?"),
        ("\"balanced\"", "balanced", 7, "quoted"),
        ("/api/{*rest}", "/api/*", 9, "end it with `/{*rest}`"),
        ("/api/{*rest}", "/{*rest}/x", 9, "can only end"),
        ("/api/{*rest}", "/api/:id", 9, "`{id}`"),
        ("= \"backend\"", "= 'backnd'", 10, "did you mean `backend`?"),
        ("= \"api\"", "= 'apo'", 11, "did you mean `api`?"),
        (
            "waf_profile = \"api\"",
            "waf_shadow = true",
            11,
            "needs a `waf_profile`",
        ),
        (
            "\"/{*rest}\"\nhosts = [\"a.test\"]",
            "'/API/{*all}'",
            13,
            "route 1 (`/api/{*rest}`)",
        ),
        ("a.test", "a.test:80", 14, "leave out the port"),
    ] {
        let error = error(from, to);
        assert!(error.contains(&format!("(built-in):{line}:")), "{error}");
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_password_in_a_url_is_not_shown() {
    let error = error("http://", "http://me:hunter2@");
    assert!(
        error.contains("password") && !error.contains("hunter2"),
        "{error}"
    );
}

#[test]
fn an_unused_profile_gets_a_warning() {
    let config = Config::from_text(&FILE.replace("waf_profile = \"api\"", "")).unwrap();
    assert!(
        config.warnings[0]
            .to_string()
            .contains(":6:1: no route uses")
    );
}

#[test]
fn an_exclusion_for_a_path_that_its_profile_never_sees_gets_a_warning() {
    for (path, warns) in [
        ("/api", false),
        ("/API/posts/{id}/", false),
        ("/{version}/posts", false),
        ("/*", false),
        ("/api/{kind}/x", false),
        ("/posts", true),
        ("/apis/{*rest}", true),
        ("/", true),
        ("/api/open/{id}", true),
    ] {
        let text = format!(
            "{FILE}[[waf_profile.api.exclusions]]\npath = '{path}'\n\
             [[route]]\npath = '/api/open/{{*rest}}'\nupstream = 'backend'\nwaf_profile = false\n"
        );
        let warnings = Config::from_text(&text).unwrap().warnings;
        assert_eq!(warnings.len(), usize::from(warns), "{path}");
        for warning in warnings.iter().map(ToString::to_string) {
            assert!(
                warning.contains(":17:") && warning.contains("no effect"),
                "{warning}"
            );
        }
    }
}
