use std::sync::{Arc, Mutex};

use redan_harness::{Body, Certificate, Client, Origin, Redan, Reply, Version, request, until};
use serde_json::json;

use super::issuer::{ISSUER, Key};
use super::{ask, gateway, response};
use crate::{run, site};

async fn status(redan: &Redan, path: &str, token: &str) -> u16 {
    ask(redan, path, &[("authorization", token)]).await.status
}

#[tokio::test]
async fn a_route_is_closed_until_its_provider_is_discovered_and_then_follows_its_keys() {
    let published = Arc::new(Mutex::new(None::<String>));
    let keys = published.clone();
    let provider = Origin::scripted(move |seen| {
        let base = format!("http://{}", seen.header("host").unwrap());
        let document =
            json!({"issuer": format!("{base}/realm/"), "jwks_uri": format!("{base}/keys?v=1")});
        let answer = match (keys.lock().unwrap().clone(), seen.target.as_str()) {
            (None, _) => response(500, &[], String::new()),
            (Some(keys), "/keys?v=1") => response(200, &[], keys),
            (
                _,
                "/realm/.well-known/openid-configuration" | "/.well-known/openid-configuration",
            ) => response(200, &[], document.to_string()),
            _ => response(404, &[], String::new()),
        };
        async { answer }
    })
    .await;
    let (origin, url) = (Origin::saying("ok").await, provider.url());
    let config = |audience: &str| {
        let routes = [
            ("/open", ""),
            ("/api", "auth_profile = 'p'"),
            ("/wrong", "auth_profile = 'q'"),
        ];
        format!(
            "{}[auth_profile.p]\nissuer = '{url}/realm/'\naudience = [{audience}]\njwks_refresh_secs = 1
            [auth_profile.q]\nissuer = '{url}'\naudience = 'api'",
            gateway(&origin, "", &routes)
        )
    };
    assert!(
        site(&config("'api'"))
            .command("check")
            .output()
            .unwrap()
            .status
            .success()
    );
    assert_eq!(provider.count(), 0);

    let mut redan = run(&config("'api'")).await;
    let (key, next_key) = (Key::generate(), Key::generate());
    let claims = json!({"iss": format!("{url}/realm/")});
    let (token, next_token) = (key.bearer(claims.clone()), next_key.bearer(claims));
    let mut open = Client::connect(redan.http, Version::Http1).await;
    let closed = open
        .send(request("GET", "/api", &[("authorization", &token)], ""))
        .await;
    assert_eq!(
        (closed.status, &*closed.text()),
        (503, "authentication unavailable\n")
    );
    assert_eq!(open.get("/open").await.status, 200);
    redan.process.logged("it answers 500").await;

    *published.lock().unwrap() = Some(key.jwks());
    until("the route to open", async || {
        status(&redan, "/api", &token).await == 200
    })
    .await;
    assert_eq!(open.get("/api").await.status, 401);
    assert_eq!(status(&redan, "/api", &next_token).await, 401);
    redan.process.logged("`issuer` must be exactly that").await;
    assert_eq!(
        status(&redan, "/wrong", &key.bearer(json!({"iss": url}))).await,
        503
    );

    let (sender, body) = Body::channel();
    let streaming = [("authorization", token.as_str()), ("x-echo", "1")];
    let stream = open
        .open(request("POST", "/api", &streaming, body))
        .await
        .unwrap();
    redan.reload(&config("'api', 'more'")).await;
    sender.data("still open");
    drop(sender);
    assert_eq!(Reply::read(stream).await.unwrap().text(), "still open");
    until("the new filter's keys", async || {
        status(&redan, "/api", &token).await == 200
    })
    .await;
    *published.lock().unwrap() = Some(next_key.jwks());
    until("the new key", async || {
        status(&redan, "/api", &next_token).await == 200
    })
    .await;
    until("the old key to go", async || {
        status(&redan, "/api", &token).await == 401
    })
    .await;

    *published.lock().unwrap() = None;
    let fetches = || {
        provider
            .seen()
            .iter()
            .filter(|seen| seen.target.starts_with("/keys"))
            .count()
    };
    let before = fetches();
    until("fetches to fail", async || fetches() > before + 1).await;
    let unseen = next_key.bearer(json!({"iss": format!("{url}/realm/"), "sub": "late"}));
    assert_eq!(status(&redan, "/api", &unseen).await, 200);
}

#[tokio::test]
async fn a_provider_is_believed_only_with_a_certificate_from_its_ca() {
    let (key, certificate) = (Key::generate(), Certificate::new("localhost"));
    let keys = Origin::with_tls(&certificate, key.jwks().leak()).await;
    let url = format!("https://localhost:{}", keys.address.port());
    let origin = Origin::saying("ok").await;
    let routes =
        ["a", "b", "c", "d"].map(|name| (format!("/{name}"), format!("auth_profile = '{name}'")));
    let routes = routes
        .each_ref()
        .map(|(path, keys)| (path.as_str(), keys.as_str()));
    let remote = format!("issuer = '{ISSUER}'\naudience = 'api'\njwks_url = '{url}/keys'");
    let site = site(&format!(
        "{}[auth_profile.a]\n{remote}\nca_path = 'ca.pem'\n[auth_profile.b]\n{remote}\nca_path = 'tls.crt'
        [auth_profile.c]\nissuer = '{url}/c'\naudience = 'api'\nca_path = 'ca.pem'
        [auth_profile.d]\nissuer = '{url}/d'\naudience = 'api'\nca_path = 'tls.crt'",
        gateway(&origin, "", &routes)
    ));
    site.write("ca.pem", &certificate.pem);
    let mut redan = site.run().await;
    let token = key.bearer(json!({}));
    until("the keys", async || {
        status(&redan, "/a", &token).await == 200
    })
    .await;
    assert_eq!(status(&redan, "/b", &token).await, 503);

    redan
        .process
        .logged("/c, and will try again: its document is malformed")
        .await;
    redan.process.logged("invalid peer certificate").await;
    assert!(
        keys.seen()
            .iter()
            .all(|seen| !seen.target.starts_with("/d"))
    );
}
