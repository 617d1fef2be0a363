use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;
use redan_harness::{Client, Origin, Reply, Version, eventually, request, until};
use serde_json::json;

use super::issuer::Key;
use super::{Headers, ask, gateway, lines, response};
use crate::run;

const SECRET: &str = "the-clients+secret/";

/// Takes a user's name for a code. Only ann is on the staff.
async fn provider(key: Arc<Key>) -> Origin {
    Origin::scripted(move |seen| {
        let base = format!("http://{}", seen.header("host").unwrap());
        let client = format!("Basic {}", STANDARD.encode("gateway:the-clients%2Bsecret%2F"));
        let (status, body) = match seen.target.as_str() {
            "/keys" => (200, key.jwks()),
            "/token" if seen.header("authorization") != Some(&client) => (401, String::new()),
            "/token" => {
                let user = parameter(&String::from_utf8_lossy(&seen.body), "code");
                let claims = json!({"iss": base, "aud": "gateway", "sub": user, "staff": user == "ann"});
                let tokens = json!({"access_token": "opaque", "expires_in": 600, "id_token": key.token(claims)});
                match user.as_str() {
"unlucky" => (200, json!({"id_token": SECRET}).to_string()),
_ => (200, tokens.to_string()),
}
            }
            _ => {
                let document = json!({
                    "issuer": base,
                    "jwks_uri": format!("{base}/keys"),
                    "authorization_endpoint": format!("{base}/authorize"),
                    "token_endpoint": format!("{base}/token"),
                    "end_session_endpoint": format!("{base}/logout?p=a%20b"),
                });
                (200, document.to_string())
            }
        };
        async move { response(status, &[], body) }
    })
    .await
}

fn parameter(query: &str, name: &str) -> String {
    let value =
        (query.split(['?', '&'])).find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
    percent_decode_str(value.unwrap())
        .decode_utf8_lossy()
        .into_owned()
}

struct Browser {
    connection: Client,
    cookies: BTreeMap<String, String>,
}

impl Browser {
    async fn get(&mut self, target: &str, headers: Headers<'_>) -> Reply {
        let jar = self
            .cookies
            .iter()
            .map(|(name, value)| format!("{name}={value}"));
        let jar = Vec::from_iter(jar).join("; ");
        let headers = [headers, &[("cookie", &jar)]].concat();
        let reply = self
            .connection
            .send(request("GET", target, &headers, ""))
            .await;
        for line in lines(&reply, "set-cookie") {
            let (name, value) = line.split(';').next().unwrap().split_once('=').unwrap();
            match value {
                "deleted" => self.cookies.remove(name),
                _ => self.cookies.insert(name.to_owned(), value.to_owned()),
            };
        }
        reply
    }

    /// The reply to the callback with which the provider would send this user back.
    async fn log_in(&mut self, user: &str) -> Reply {
        let location = eventually("a redirect to the provider", async || {
            self.get("/app/page?a=1", &[])
                .await
                .header("location")
                .map(str::to_owned)
        })
        .await;
        assert_eq!(
            parameter(&location, "redirect_uri"),
            "http://localhost/oauth2/callback"
        );
        assert_eq!(parameter(&location, "scope"), "openid email");
        assert_eq!(parameter(&location, "code_challenge_method"), "S256");
        let state = parameter(&location, "state");
        self.get(&format!("/oauth2/callback?code={user}&state={state}"), &[])
            .await
    }
}

#[tokio::test]
async fn a_browser_logs_in_at_the_provider_and_its_id_token_is_checked() {
    let key = Arc::new(Key::generate());
    let (provider, origin) = (provider(key.clone()).await, Origin::saying("ok").await);
    let mut redan = run(&(gateway(&origin, "", &[("/open", "")]) + "[access_log]")).await;
    let browser = async || Browser {
        connection: Client::connect(redan.http, Version::Http1).await,
        cookies: BTreeMap::new(),
    };
    let (mut ann, mut bob) = (browser().await, browser().await);
    assert_eq!(ann.get("/open", &[]).await.status, 200);
    redan.write("secret", format!("{SECRET}\r\n"));
    let config = |server| {
        format!(
            "{}[access_log]\n[auth_profile.staff]\nissuer = '{}'\nrequire_claims = {{ staff = true }}
        claim_headers = {{ x-user = 'sub' }}
        login = {{ client_id = 'gateway', client_secret_path = 'secret', scopes = ['email'] }}",
            gateway(
                &origin,
                server,
                &[("/open", ""), ("/app/{*rest}", "auth_profile = 'staff'")]
            ),
            provider.url()
        )
    };
    redan.reload(&config("")).await;

    let back = ann.log_in("ann").await;
    assert_eq!(
        back.header("location"),
        Some("http://localhost/app/page?a=1"),
        "{back:?}"
    );
    assert_eq!(ann.get("/app/page", &[]).await.status, 200);
    assert_eq!(origin.last().header("x-user"), Some("ann"));
    bob.log_in("bob").await;
    assert_eq!(bob.get("/app/page", &[]).await.status, 403);

    let token = key.bearer(json!({"iss": provider.url(), "aud": "gateway", "staff": true}));
    for (target, header, expected) in [
        ("/app/page", ("authorization", token.as_str()), 200),
        ("/app/page", ("authorization", "Bearer nonsense"), 401),
        ("/app/page", ("sec-fetch-mode", "cors"), 401),
        ("/app/page", ("cookie", "redan_id_token=a.b.c"), 302),
        (
            "/oauth2/callback?code=ann&state=invented",
            ("accept", "*/*"),
            401,
        ),
    ] {
        let reply = ask(&redan, target, &[header]).await;
        assert_eq!(reply.status, expected, "{target} {header:?}");
    }

    // A session neither spoils a token nor excuses a bad one.
    let with_token = async |browser: &mut Browser, token| {
        browser
            .get("/app/page", &[("authorization", token)])
            .await
            .status
    };
    assert_eq!(with_token(&mut ann, &token).await, 200);
    assert_eq!(with_token(&mut ann, "Bearer nonsense").await, 401);
    let foreign = key.bearer(json!({"iss": "https://elsewhere.test", "aud": "gateway"}));
    let session = format!("redan_id_token={}", &token["Bearer ".len()..]);
    for bad in ["Bearer nonsense", &foreign] {
        let headers = [("authorization", bad), ("cookie", &session)];
        assert_eq!(ask(&redan, "/app/page", &headers).await.status, 401);
    }

    redan.reload(&config("rate_limit_rps = 1000")).await;
    assert_eq!(ann.get("/app/page", &[]).await.status, 200);
    let generation = redan.generation().await;
    redan.write("secret", "another secret");
    redan.accepted(generation + 1).await;
    until("the session to end", async || {
        bob.get("/app/page", &[]).await.status == 302
    })
    .await;
    redan.write("secret", SECRET);
    until("the old secret", async || {
        ann.get("/app/page", &[]).await.status == 200
    })
    .await;

    let logout = ann.get("/oauth2/logout", &[]).await;
    let location = logout.header("location").unwrap();
    assert_eq!(location.matches('?').count(), 1, "{location}");
    let parameters = ["p", "post_logout_redirect_uri"].map(|name| parameter(location, name));
    assert_eq!(parameters, ["a b", "http://localhost/"]);
    assert_eq!(ann.get("/app/page", &[]).await.status, 302);
    assert_eq!(ann.log_in("unlucky").await.status, 401);
    ask(&redan, &format!("/oauth2/callback?code={SECRET}"), &[]).await;
    let last = ask(
        &redan,
        &format!("/app/last?key={SECRET}"),
        &[("sec-fetch-mode", "cors")],
    )
    .await;
    assert_eq!(last.status, 401);
    redan.audit_with("/app/last").await;
    redan.process.logged("No access token").await;
    let output = redan.process.stdout() + &redan.process.stderr();
    assert!(!output.contains(SECRET), "{output}");
}

#[tokio::test]
async fn keys_that_have_moved_are_named_in_the_log() {
    let moved = [("location", "https://keys.test/new")];
    let provider =
        Origin::scripted(move |_| async move { response(301, &moved, String::new()) }).await;
    let profile = format!(
        "[auth_profile.api]\nissuer = 'https://issuer.invalid'\naudience = 'a'\njwks_url = '{}/keys'",
        provider.url()
    );
    let mut redan =
        run(&(gateway(&provider, "", &[("/", "auth_profile = 'api'")]) + &profile)).await;
    redan
        .process
        .logged("redirects are not followed; it points to https://keys.test/new")
        .await;
}
