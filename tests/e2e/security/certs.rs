//! `redan certs`, and what `redan check` says of ports off loopback.

use std::os::unix::fs::PermissionsExt;

use super::*;

#[test]
fn the_printed_tables_are_valid_and_no_file_is_replaced_unasked() {
    let site = crate::site("");
    let names = format!("--server redan.test,192.0.2.1 --gateway {GATEWAY} --admin Ops.test");
    let tables = succeeds(&mut redan(&site, &format!("certs {names}")));
    assert!(
        tables.contains(r#"clients = ["ops.test"]"#) && tables.contains(GATEWAY),
        "{tables}"
    );
    site.save(&format!("{HTTPS}{tables}"));
    succeeds(&mut site.command("check"));
    for stem in ["certs/ca", "certs/server", "certs/ops.test", GATEWAY_FILES] {
        let key = fs::metadata(site.path(&format!("{stem}.key"))).unwrap();
        assert_eq!(key.permissions().mode() & 0o777, 0o600, "{stem}");
    }

    let files = || ["ca.crt", "ca.key", "server.key"].map(|f| read(&site, &format!("certs/{f}")));
    let before = files();
    fails(
        &mut redan(&site, "certs --server a.test --node new.test"),
        "add --force",
    );
    fails(
        &mut redan(&site, "certs --force --node ca"),
        "another certificate",
    );
    fails(&mut redan(&site, "certs --node *.test"), "wildcard");
    assert_eq!(files(), before);
    assert!(!site.path("certs/new.test.crt").exists());
    succeeds(&mut redan(&site, "certs --force --server a.test"));
    assert_eq!(files()[..2], before[..2]);
    assert_ne!(files()[2], before[2]);

    site.write("certs/ca.key", &before[2]);
    fails(&mut redan(&site, "certs --node new.test"), "does not match");
    fs::remove_file(site.path("certs/ca.key")).unwrap();
    fails(
        &mut redan(&site, "certs --node new.test"),
        "restore the other",
    );
}

#[test]
fn check_names_the_line_and_the_cause() {
    let site = site("");
    site.write("token", "t".repeat(24));
    site.write("short", "t".repeat(23));
    let mutual = format!("{SERVER_TLS}{CLIENT_CA}");
    for (table, keys, line, cause) in [
        ("xds", String::new(), 2, "without mutual TLS"),
        ("xds", SERVER_TLS.to_owned(), 3, "needs `client_ca_path`"),
        ("xds", CLIENT_CA.to_owned(), 3, "needs `cert_path`"),
        (
            "xds",
            "gateways = ['a.test']".to_owned(),
            3,
            "`gateways` needs",
        ),
        (
            "xds",
            format!("{mutual}gateways = ['spiffe://*/a']"),
            6,
            "trust domain",
        ),
        (
            "xds",
            mutual.replace("server.key", "ca.key"),
            4,
            "does not match",
        ),
        (
            "xds",
            mutual.replace("ca.crt", "ca.key"),
            5,
            "no PEM certificate",
        ),
        (
            "admin",
            String::new(),
            2,
            "without a token or client certificates",
        ),
        (
            "admin",
            SERVER_TLS.to_owned(),
            2,
            "without a token or client certificates",
        ),
        ("admin", mutual.clone(), 5, "without `clients`"),
        (
            "admin",
            "token_path = 'short'".to_owned(),
            3,
            "holds 23 characters",
        ),
        (
            "admin",
            "token_path = 'tls.key'".to_owned(),
            3,
            "must hold one token",
        ),
        (
            "admin",
            "token_path = 'missing'".to_owned(),
            3,
            "cannot read",
        ),
    ] {
        site.save(&format!("[{table}]\nlisten = '0.0.0.0:1'\n{keys}\n{HTTPS}"));
        fails(&mut site.command("check"), &format!("redan.toml:{line}:"));
        fails(&mut site.command("check"), cause);
    }
    for (tls, warns) in [("", true), (SERVER_TLS, false)] {
        site.save(&format!(
            "[admin]\nlisten = ':1'\ntoken_path = 'token'\n{tls}{HTTPS}"
        ));
        let output = site.command("check").output().unwrap();
        assert!(output.status.success(), "{output:?}");
        assert_eq!(
            String::from_utf8_lossy(&output.stderr).contains("clear text"),
            warns
        );
    }
}
