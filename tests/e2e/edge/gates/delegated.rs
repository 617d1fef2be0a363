//! Forward authentication, and passwords.

use redan_harness::Origin;

use super::{ask, gateway, response};
use crate::site;

/// Its answers are for one user, and it does not say so.
async fn application() -> Origin {
    Origin::scripted(async |seen| {
        let user = ["remote-user", "remote_user", "x-redan-user"].map(|name| seen.header(name));
        let user = user.into_iter().flatten().collect::<String>();
        response(200, &[("cache-control", "max-age=600")], user)
    })
    .await
}

#[tokio::test]
async fn a_service_decides_on_each_request_and_names_the_user() {
    let service = Origin::scripted(async |seen| match seen.header("cookie") {
        Some("session=ann") => response(
            202,
            &[("remote-user", "ann"), ("set-cookie", "session=new")],
            String::new(),
        ),
        Some("session=bob") => response(200, &[("remote-user", "bob")], String::new()),
        Some("session=nameless") => response(200, &[], String::new()),
        _ => response(
            302,
            &[("location", "https://login.example/")],
            String::new(),
        ),
    })
    .await;
    let origin = application().await;
    let routes = [
        ("/{*rest}", "auth_profile = 'sso'\ncache_profile = 'c'"),
        ("/open", "auth_profile = false"),
    ];
    let config = |path: &str| {
        let (start, url) = (gateway(&origin, "", &routes), service.url());
        format!(
            "{start}[cache_profile.c]\nstrip_cookies = ['session']\n[auth_profile.sso]\nforward_url = '{url}{path}'\n"
        )
    };
    let redan = site(&config("/check?realm=a")).run().await;
    let forged = [
        ("remote-user", "root"),
        ("remote_user", "root"),
        ("x-forwarded-uri", "/open"),
    ];
    let visit = async |cookie| {
        ask(
            &redan,
            "/me?a=1",
            &[&forged[..], &[("cookie", cookie)]].concat(),
        )
        .await
    };

    let refused = visit("session=none").await;
    assert_eq!(
        (refused.status, refused.header("location")),
        (302, Some("https://login.example/"))
    );
    let asked = service.last();
    assert_eq!((&*asked.method, &*asked.target), ("GET", "/check?realm=a"));
    let described = ["method", "proto", "host", "uri", "for"]
        .map(|name| asked.header(&format!("x-forwarded-{name}")));
    assert_eq!(
        described,
        ["GET", "http", "localhost", "/me?a=1", "127.0.0.1"].map(Some)
    );
    assert_eq!(origin.count(), 0);

    let ann = visit("session=ann").await;
    assert_eq!(
        (&*ann.text(), ann.header("set-cookie")),
        ("ann", Some("session=new"))
    );
    assert_eq!(visit("session=nameless").await.text(), "");
    assert_eq!(visit("session=bob").await.text(), "bob");
    assert_eq!(ask(&redan, "/open", &forged).await.text(), "");

    redan.reload(&config("/ext-authz/")).await;
    assert_eq!(visit("session=bob").await.text(), "bob");
    assert_eq!(service.last().target, "/ext-authz/me?a=1");
    service.stop().await;
    let closed = visit("session=bob").await;
    assert_eq!(
        (closed.status, &*closed.text()),
        (503, "authentication unavailable\n")
    );
}

#[tokio::test]
async fn passwords_come_from_a_watched_file() {
    // The passwords are `one` and `two`.
    const ANN: &str = "ann:{SHA}/gW83NxJKAEngaXxoqd8u1OY4QY=";
    const BOB: &str = "bob:{SHA}rXguzax3D8brmmLkT5CHP7l/sms=";
    let origin = application().await;
    let routes = gateway(
        &origin,
        "",
        &[("/{*rest}", "auth_profile = 'team'\ncache_profile = 'c'")],
    );
    let site = site(&format!(
        "{routes}[cache_profile.c]\n[auth_profile.team]\nhtpasswd_path = 'users'\n"
    ));
    site.write(
        "users",
        format!("\u{feff}# The team.\r\n{ANN}\r\n\r\n{BOB}\r\n"),
    );
    let redan = site.run().await;
    let visit = async |credentials| {
        ask(
            &redan,
            "/me",
            &[("authorization", credentials), ("x-redan-user", "root")],
        )
        .await
    };
    assert_eq!(visit("Basic YW5uOm9uZQ==").await.text(), "ann");
    assert_eq!(visit("Basic Ym9iOnR3bw==").await.text(), "bob");
    for refused in [
        visit("Basic YW5uOnR3bw==").await,
        visit("Bearer a").await,
        ask(&redan, "/me", &[]).await,
    ] {
        let challenge = refused.header("www-authenticate");
        assert_eq!(
            (refused.status, challenge),
            (401, Some("Basic realm=\"Restricted\", charset=\"UTF-8\""))
        );
    }

    let generation = redan.generation().await;
    redan.write("users", ANN);
    redan.accepted(generation + 1).await;
    assert_eq!(visit("Basic Ym9iOnR3bw==").await.status, 401);

    redan.write("users", format!("{ANN}\nbob:$2y$05$secretsecret"));
    let error = String::from_utf8(redan.command("check").output().unwrap().stderr).unwrap();
    assert!(
        error.contains("users:2: Envoy can check only {SHA}") && !error.contains("secret"),
        "{error}"
    );
}
