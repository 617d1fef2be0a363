//! The admin port's token and client certificates, and the commands that use them.

use redan_harness::{Process, get, request, send, until};

use super::*;

const TOKEN: &str = "0123456789abcdef0123456789abcdef";
const ROTATED: &str = "fedcba9876543210fedcba9876543210";

fn with_admin(keys: &str) -> String {
    format!("{HTTPS}[xds]\nlisten = '$XDS'\n[admin]\nlisten = '$ADMIN'\n{keys}")
}

#[tokio::test]
async fn a_token_guards_all_but_the_probes_and_rotates() {
    let site = site(&with_admin("token_path = 'token'"));
    site.write("token", format!("\u{feff}{TOKEN}\r\n\r\n"));
    let mut served = site.serve().await;
    let address = served.admin;
    let status = async |method, path, authorization: &str| {
        let headers = [
            ("authorization", authorization),
            ("host", "redan.test"),
            ("content-type", "application/json"),
        ];
        let body = if method == "POST" {
            r#"{"purges": ["all"]}"#
        } else {
            ""
        };
        send(address, request(method, path, &headers, body))
            .await
            .status
    };
    let (right, rotated) = (format!("bearer {TOKEN}"), format!("Bearer {ROTATED}"));
    for (method, path) in [("GET", "/status"), ("GET", "/metrics"), ("POST", "/purge")] {
        assert_eq!(status(method, path, &right).await, 200, "{path}");
        let (shorter, longer) = (&right[..right.len() - 1], format!("{right}0"));
        for wrong in [
            "",
            "Bearer",
            TOKEN,
            shorter,
            &longer,
            &rotated,
            &format!("Basic {TOKEN}"),
        ] {
            assert_eq!(status(method, path, wrong).await, 401, "{path} {wrong}");
        }
    }
    assert!(
        get(address, "/status")
            .await
            .header("www-authenticate")
            .is_some()
    );
    assert_eq!(get(address, "/healthz").await.status, 200);
    assert_eq!(get(address, "/readyz").await.status, 200);

    succeeds(&mut served.command("status"));
    succeeds(served.command("purge").arg("--all"));
    let by_url = format!("purge --all --admin http://localhost:{}/", address.port());
    fails(&mut redan(&served, &by_url), "a bearer token is required");
    succeeds(&mut redan(&served, &format!("{by_url} --token-file token")));
    succeeds(redan(&served, &by_url).env("REDAN_ADMIN_TOKEN_FILE", "token"));

    served.write("token", "");
    served.process.logged("needs at least 24").await;
    assert_eq!(status("GET", "/status", "Bearer ").await, 401);
    assert_eq!(status("GET", "/status", &right).await, 200);
    served.write("token", ROTATED);
    until("the new token", async || {
        status("GET", "/status", &rotated).await == 200
    })
    .await;
    assert_eq!(status("GET", "/status", &right).await, 401);
    let log = served.process.stderr();
    assert!(log.contains("the bearer token is wrong"), "{log}");
    assert!(
        !log.contains(&TOKEN[..20]) && !log.contains(&ROTATED[..20]),
        "{log}"
    );
}

#[tokio::test]
async fn a_listed_certificate_or_the_token_admits_and_the_commands_verify_the_server() {
    let keys = format!("{SERVER_TLS}{CLIENT_CA}clients = ['{SIDECAR}']\n");
    let site = site(&with_admin(&format!("{keys}token_path = 'token'")));
    site.write("token", TOKEN);
    let mut process = Process::spawn(&mut site.command("serve"));
    process.logged("serving xDS").await;
    let status = async |stem, path| {
        let mut client = connect(&site, site.admin, Version::Http1, stem)
            .await
            .ok()?;
        Some(
            client
                .try_send(request("GET", path, &[], ""))
                .await
                .ok()?
                .status,
        )
    };
    assert_eq!(status(None, "/readyz").await, Some(200));
    assert_eq!(status(None, "/status").await, Some(401));
    assert_eq!(status(Some(SIDECAR_FILES), "/status").await, Some(200));
    assert_eq!(status(Some(GATEWAY_FILES), "/status").await, Some(401));
    assert_eq!(status(Some("foreign/test-sidecar"), "/status").await, None);

    let (address, port) = (site.admin, site.admin.port());
    let url = format!("--admin https://localhost:{port}");
    let [listed, unlisted] =
        [SIDECAR_FILES, GATEWAY_FILES].map(|stem| format!("--cert {stem}.crt --key {stem}.key"));
    site.write(
        "other.toml",
        read(&site, "redan.toml").replace("certs/", "foreign/"),
    );
    let ca = "--ca certs/ca.crt";
    for (arguments, refusal) in [
        ("--config redan.toml".to_owned(), None),
        (format!("--config redan.toml {listed}"), None),
        (format!("{url} {ca} {listed}"), None),
        (format!("{url} {ca} --token-file token"), None),
        (
            format!("--admin {address} {ca} --server-name localhost {listed}"),
            None,
        ),
        (
            format!("--admin {address} {ca} {listed}"),
            Some("not valid for name"),
        ),
        (
            format!("{url} --ca foreign/ca.crt {listed}"),
            Some("UnknownIssuer"),
        ),
        (
            "--config other.toml".to_owned(),
            Some("not the one in `cert_path`"),
        ),
        (
            format!("{url} {ca} {unlisted}"),
            Some("not among `clients`"),
        ),
        (format!("{url} {listed}"), Some("with --ca")),
        (format!("--admin {address}"), Some("for TLS, give --ca")),
    ] {
        for command in ["status", "purge --all"] {
            let mut command = redan(&site, &format!("{command} {arguments}"));
            match refusal {
                None => drop(succeeds(&mut command)),
                Some(cause) => fails(&mut command, cause),
            }
        }
    }

    site.save(&with_admin(&keys.replace(SIDECAR, GATEWAY)));
    until("the new list", async || {
        status(Some(GATEWAY_FILES), "/status").await == Some(200)
    })
    .await;
    assert_eq!(status(Some(SIDECAR_FILES), "/status").await, Some(403));
    assert_eq!(status(None, "/metrics").await, Some(403));
}
