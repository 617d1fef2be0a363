//! Where gates meet the cache and static sites.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use redan_harness::http::Response;
use redan_harness::{Client, Origin, Version, get, request, send, until};

use crate::{single_route, site};

const GRANT: &str = "access-control-allow-origin";

#[tokio::test]
async fn neither_a_stored_grant_nor_a_new_private_site_gets_past_a_new_gate() {
    let origin = Origin::scripted(async |seen| {
        let lifetime = if seen.target == "/stale" {
            "max-age=1, stale-while-revalidate=600"
        } else {
            "max-age=600"
        };
        let response = Response::builder()
            .header("cache-control", lifetime)
            .header(GRANT, "*");
        response
            .body(seen.header("x-mark").unwrap_or_default().to_owned().into())
            .unwrap()
    })
    .await;
    let config = |of_app: &str, of_site: &str| {
        format!(
            "{}cache_profile = 'c'\n{of_app}\n[cache_profile.c]\n[[route]]\npath = '/site/{{*rest}}'\nmode = 'static'\n{of_site}",
            single_route(&origin)
        )
    };
    let site = site(&config("", "root = 'public'"));
    for folder in ["public", "private"] {
        fs::create_dir(site.path(folder)).unwrap();
        site.write(&format!("{folder}/a.txt"), folder);
    }
    let redan = site.run().await;
    let fetch = async |target: &str, mark: &str| {
        send(
            redan.http,
            request(
                "GET",
                target,
                &[("origin", "https://other.test"), ("x-mark", mark)],
                "",
            ),
        )
        .await
    };
    assert_eq!(fetch("/fresh", "").await.header(GRANT), Some("*"));

    let (done, address) = (Arc::new(AtomicBool::new(false)), redan.http);
    let is_done = done.clone();
    let stranger = tokio::spawn(async move {
        let mut client = Client::connect_from([127, 0, 0, 2].into(), address, Version::Http1).await;
        let deadline = tokio::time::Instant::now() + redan_harness::PATIENCE;
        while !is_done.load(Relaxed) && tokio::time::Instant::now() < deadline {
            assert_ne!(client.get("/site/a.txt").await.text(), "private");
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        }
        client.get("/site/a.txt").await.status
    });
    let cors = "cors_profile = 'app'\n[cors_profile.app]\norigins = ['https://app.test']";
    redan
        .reload(&config(cors, "root = 'private'\nallow = ['127.0.0.1']"))
        .await;
    until("the private site", async || {
        get(redan.http, "/site/a.txt").await.text() == "private"
    })
    .await;
    done.store(true, Relaxed);
    assert_eq!(stranger.await.unwrap(), 403);

    assert_eq!(fetch("/fresh", "").await.header(GRANT), None);
    fetch("/stale", "first").await;
    until("a refresh", async || {
        let reply = fetch("/stale", "refreshed").await;
        assert_eq!(reply.header(GRANT), None, "{reply:?}");
        reply.text() == "refreshed"
    })
    .await;
}

#[test]
fn check_names_what_would_share_a_page_or_publish_a_secret() {
    let start =
        "[upstreams]\napp = ':9'\n[auth_profile.a]\nissuer = 'https://id.test'\naudience = 'a'\n";
    let route = "[[route]]\npath = '/{*rest}'\nauth_profile = 'a'\n";
    let cached = format!("{route}upstream = 'app'\ncache_profile = 'c'\n");
    let site = site("");
    fs::create_dir(site.path("public")).unwrap();
    site.write("public/secret", "a-secret-of-some-length");
    site.write(
        "public/keys.json",
        format!(
            r#"{{"keys": [{{"kty": "oct", "alg": "HS256", "k": "{}"}}]}}"#,
            "A".repeat(43)
        ),
    );
    let public = format!("{route}mode = 'static'\nroot = 'public'");
    for (rest, expected) in [
        (
            format!(
                "forward_token = false\n{cached}[cache_profile.c]\nkey.headers = ['Authorization']"
            ),
            "removes before the cache",
        ),
        (
            format!("jwks_path = 'public/keys.json'\n{public}"),
            "the secret of an auth profile",
        ),
        (
            format!(
                "login = {{ client_id = 'a', client_secret_path = 'public/secret' }}\n{public}"
            ),
            "the secret of an auth profile",
        ),
    ] {
        site.save(&format!("{start}{rest}"));
        let said = String::from_utf8(site.command("check").output().unwrap().stderr).unwrap();
        assert!(said.contains(expected), "{rest}: {said}");
    }
}
