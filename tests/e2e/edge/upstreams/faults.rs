//! What `redan check` says about `[upstreams]`.

use super::upstream;
use crate::site;

#[test]
fn each_fault_names_its_line_and_cause() {
    let site = site("");
    for (keys, line, cause) in [
        ("protocol = 'http2'", 1, "either `url` or `endpoints`"),
        ("url = ':1'\nendpoints = [':2']", 2, "either `url`"),
        ("endpoints = []", 2, "from 1 to 1000 endpoints"),
        ("endpoints = [\n':1',\n'127.0.0.1:1']", 4, "listed twice"),
        (
            "endpoints = [':1',\n'https://a.test']",
            3,
            "all http or all https",
        ),
        (
            "endpoints = [{ url = ':1', weight = 0 }]",
            2,
            "from 1 to 1000",
        ),
        (
            "endpoints = [{ url = ':1', wieght = 2 }]",
            2,
            "mean `weight`?",
        ),
        (
            "endpoints = [{ url = ':1', backup = true }]",
            2,
            "every endpoint",
        ),
        (
            "url = ':1'\nserver_name = 'a.test'",
            3,
            "needs an https URL",
        ),
        (
            "url = 'https://a.test'\nca_path = 'tls.crt'\ncert_path = 'tls.crt'",
            4,
            "needs `key_path`",
        ),
        (
            "url = 'https://a.test'\nca_path = 'tls.crt'\ncert_path = 'tls.crt'\nkey_path = 'tls.crt'",
            5,
            "private key",
        ),
        ("url = ':1'\npreconnect_ratio = 4", 3, "from 1 to 3"),
        ("url = ':1'\nconnect_timeout_secs = nan", 3, "must be from"),
        ("url = ':1'\nretry_budget_min = 5", 3, "without `retries`"),
        ("url = ':1'\nhealth_check.path = 'up'", 3, "starts with `/`"),
        (
            "url = ':1'\nhealth_check.statuses = [200]",
            3,
            "needs a `path`",
        ),
        ("url = ':1'\nhealth_check.grpc_service = ''", 3, "http2"),
        (
            "url = ':1'\nhealth_check = { path = '/', host = 'a/b' }",
            3,
            "is a host",
        ),
        (
            "url = ':1'\ncircuit_breaker = { enabled = false, failures = 2 }",
            3,
            "no effect",
        ),
    ] {
        site.save(&upstream("app", keys));
        let output = site.command("check").output().unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        let is_placed = error.contains(&format!("redan.toml:{line}:"));
        assert!(
            !output.status.success() && is_placed && error.contains(cause),
            "{keys}: {error}"
        );
    }
}

#[test]
fn a_site_may_not_hold_the_key_of_a_client_certificate() {
    let keys = "url = 'https://a.test'\nca_path = 'tls.crt'
        cert_path = 'tls.crt'\nkey_path = 'public/client.key'";
    let route = "[[route]]\npath = '/{*rest}'\nmode = 'static'\nroot = 'public'";
    let site = site(&(upstream("app", keys) + route));
    std::fs::create_dir(site.path("public")).unwrap();
    site.write("public/client.key", &site.certificate.key_pem);
    let output = site.command("check").output().unwrap();
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(error.contains("holds the private key"), "{error}");
}
