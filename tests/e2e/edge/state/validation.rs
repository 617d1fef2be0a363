//! What `redan check` says of `[acme]`, the state folder and the connection limits.

use std::fs;
use std::os::unix::fs::symlink;

use crate::site;

const GOOD: &str = "[server]\nlisten_http = '$HTTP'\nlisten_https = '$HTTPS'\n#server\n\
    [acme]\ndomains = ['a.test']\nagree_to_terms = true\n#acme\n\
    [[route]]\npath = '/{*rest}'\nmode = 'static'\nroot = 'public'\n";

#[test]
fn faults_and_idle_keys_are_named() {
    let site = site(GOOD);
    fs::create_dir(site.path("public")).unwrap();
    site.write("public/index.html", "hello");
    symlink("public", site.path("link")).unwrap();
    let check = |old: &str, new: &str| {
        site.save(&GOOD.replace(old, new));
        let output = site.command("check").output().unwrap();
        (
            output.status.success(),
            String::from_utf8(output.stderr).unwrap(),
        )
    };
    for (old, new, cause) in [
        ("agree_to_terms = true", "", "terms of service"),
        ("listen_http = '$HTTP'", "", "needs `listen_http`"),
        ("listen_https = '$HTTPS'", "", "needs `listen_https`"),
        ("'a.test'", "", "`domains` is empty"),
        ("a.test", "*.a.test", "wildcard"),
        ("a.test", "192.0.2.1", "not a DNS name"),
        ("a.test", "../a", "not a DNS name"),
        ("a.test", "bücher.test", "xn--"),
        (
            "#acme",
            "contact = 'a@b.test, c@b.test'",
            "not one email address",
        ),
        ("#acme", "directory = 'http://localhost/dir'", "https://"),
        ("#acme", "ca_path = 'tls.key'", "holds no PEM certificate"),
        ("#server", "state_dir = ''", "is empty"),
        ("#server", "state_dir = 'tls.crt'", "is a file"),
        (
            "#server",
            "state_dir = 'public/a/b'",
            "would serve the private keys",
        ),
        (
            "#server",
            "state_dir = 'new/../link/a'",
            "would serve the private keys",
        ),
        ("#server", "max_connections = 0", "between 1 and"),
        (
            "#server",
            "max_connections_per_ip = 9999999",
            "between 1 and",
        ),
    ] {
        let (passed, text) = check(old, new);
        assert!(
            !passed && text.contains(cause) && text.contains("redan.toml:"),
            "{new}: {text}"
        );
    }
    for (old, new, cause) in [
        ("'a.test'", "'a.test', 'A.test.'", "listed twice"),
        (
            "#server",
            "max_connections_per_ip = 5\ntrusted_proxies = 1",
            "no effect",
        ),
        (
            "#server",
            "max_connections_per_ip = 5\nmax_connections = 5",
            "no effect",
        ),
    ] {
        let (passed, text) = check(old, new);
        assert!(passed && text.contains(cause), "{new}: {text}");
    }
    assert!(!site.path("redan-state").exists());
}
