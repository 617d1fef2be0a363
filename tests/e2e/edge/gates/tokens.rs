use std::fs;

use redan_harness::{Client, Origin, Version, request, until};
use serde_json::json;

use super::issuer::{Key, LOCAL, encode, now};
use super::{ask, gateway, lines, response};
use crate::site;

const CHALLENGE: &str = "www-authenticate";

#[tokio::test]
async fn a_route_opens_to_a_valid_token_with_the_required_claims() {
    let origin = Origin::saying("ok").await;
    let routes = [
        ("/open", ""),
        ("/api", "auth_profile = 'api'"),
        ("/admin", "auth_profile = 'admin'"),
        ("/other", "auth_profile = 'other'\nwaf_profile = 'w'"),
    ];
    let site = site(&format!(
        "{}[auth_profile.api]\n{LOCAL}
        claim_headers = {{ X-User-Id = 'sub', x-roles = 'realm.roles', x-team = 'https://app.test/team' }}
        [auth_profile.admin]\n{LOCAL}\nrequire_scopes = ['read', 'a.b']\nforward_token = false
        require_claims = {{ verified = true, level = [2, 3], realm.roles = 'admin' }}
        [waf_profile.w]\n[auth_profile.other]\n{LOCAL}\nrequire_expiry = false
        token_from = ['cookie:session', 'query:token', 'header:x-token']",
        gateway(&origin, "", &routes)
    ));
    let (key, next_key) = (Key::generate(), Key::generate());
    site.write("keys.json", format!("\u{feff}{}\r\n", key.jwks()));
    let redan = site.run().await;
    let good = key.token(json!({}));
    let with = async |path: &str, value: &str| ask(&redan, path, &[("authorization", value)]).await;

    for target in ["/api", &format!("/api?access_token={good}"), "/API/"] {
        let reply = ask(&redan, target, &[]).await;
        assert_eq!((reply.status, &*reply.text()), (401, "unauthorized\n"));
        assert_eq!(lines(&reply, CHALLENGE), ["Bearer"]);
    }
    let payload = good.split('.').nth(1).unwrap();
    for invalid in [
        key.bearer(json!({"exp": now() - 120})),
        key.bearer(json!({"exp": null})),
        key.bearer(json!({"nbf": now() + 3000})),
        key.bearer(json!({"iss": "https://other.invalid"})),
        key.bearer(json!({"iss": null})),
        key.bearer(json!({"aud": "other"})),
        key.bearer(json!({"aud": null})),
        next_key.bearer(json!({})),
        format!("Bearer {}.{payload}.", encode(r#"{"alg":"none"}"#)),
        "Bearer nonsense".to_owned(),
    ] {
        let reply = with("/api", &invalid).await;
        assert_eq!(
            (reply.status, &*reply.text()),
            (401, "unauthorized\n"),
            "{invalid}"
        );
        assert_eq!(lines(&reply, CHALLENGE), ["Bearer error=\"invalid_token\""]);
    }
    let preflight = [
        ("origin", "https://a.test"),
        ("access-control-request-method", "GET"),
    ];
    let mut open = Client::connect(redan.http, Version::Http1).await;
    assert_eq!(
        open.send(request("OPTIONS", "/api", &preflight, ""))
            .await
            .status,
        401
    );
    assert_eq!(origin.count(), 0);
    assert_eq!(with("/api", &format!("bearer {good}")).await.status, 200);

    let full = key.bearer(json!({
        "sub": "ann", "aud": ["x", "api"], "realm": {"roles": ["a", "b"]}, "https://app.test/team": "red",
    }));
    let forged = [
        "x-user-id",
        "x_user_id",
        "x-user_id",
        "x.user.id",
        "x-roles",
        "x-team",
    ];
    for (path, token, expected) in [
        ("/api", &full, &["ann", r#"["a","b"]"#, "red"][..]),
        (
            "/api",
            &key.bearer(json!({"https://app.test/team": ["red"]})),
            &[],
        ),
        ("/open", &full, &[]),
    ] {
        let mut headers = Vec::from(forged.map(|name| (name, "forged")));
        headers.push(("authorization", token));
        assert_eq!(ask(&redan, path, &headers).await.status, 200);
        let seen = origin.last();
        assert_eq!(
            Vec::from_iter(forged.iter().flat_map(|name| seen.headers.get_all(*name))),
            expected
        );
        assert_eq!(seen.header("authorization"), Some(token.as_str()));
    }
    let before = origin.count();
    with("/api", &key.bearer(json!({"sub": "ann\r\nx-roles: admin"}))).await;
    assert!(
        origin.seen()[before..]
            .iter()
            .all(|seen| seen.header("x-roles").is_none())
    );

    for (change, expected) in [
        (json!({}), 200),
        (json!({"level": 3, "realm": {"roles": "admin"}}), 200),
        (json!({"scope": null, "scp": ["a.b", "read"]}), 200),
        (json!({"verified": "true"}), 403),
        (json!({"level": 1}), 403),
        (json!({"realm": {"roles": ["administrator"]}}), 403),
        (json!({"realm": null}), 403),
        (json!({"scope": "read"}), 403),
        (json!({"scope": "unread a.b"}), 403),
        (json!({"scope": "read axb"}), 403),
    ] {
        let mut claims = json!({
            "verified": true, "level": 2, "realm": {"roles": ["user", "admin"]}, "scope": "write read a.b",
        });
        (claims.as_object_mut().unwrap()).extend(change.as_object().unwrap().clone());
        let reply = with("/admin", &key.bearer(claims)).await;
        assert_eq!(reply.status, expected, "{change}");
        let challenge = (expected == 403).then_some("Bearer error=\"insufficient_scope\"");
        assert_eq!(reply.header(CHALLENGE), challenge);
    }
    assert_eq!(origin.last().header("authorization"), None);

    let lasting = key.token(json!({"exp": null}));
    let cookie = format!("a=b; session={lasting}");
    assert_eq!(
        ask(&redan, "/other", &[("cookie", &cookie)]).await.status,
        200
    );
    assert_eq!(
        ask(&redan, "/other", &[("x-token", &good)]).await.status,
        200
    );
    let target = format!("/other?z=%26&token={good}");
    assert_eq!(ask(&redan, &target, &[]).await.status, 200);
    assert_eq!(origin.last().target, target);
    let blocked = ask(
        &redan,
        &format!("{target}&q=%27%20or%201=1--"),
        &[("x-token", &good)],
    )
    .await;
    redan
        .audit_with(blocked.json()["request_id"].as_str().unwrap())
        .await;
    assert_eq!(with("/other", &full).await.status, 401);

    let generation = redan.generation().await;
    redan.write("keys.json", next_key.jwks());
    redan.accepted(generation + 1).await;
    for (token, expected) in [(full.clone(), 401), (next_key.bearer(json!({})), 200)] {
        let reply = open
            .send(request("GET", "/api", &[("authorization", &token)], ""))
            .await;
        assert_eq!(reply.status, expected);
    }
    let output = redan.process.stdout() + &redan.process.stderr();
    assert!(!output.contains(payload), "{output}");
}

#[tokio::test]
async fn neither_the_cache_nor_a_site_serves_a_stranger_or_another_user() {
    let origin = Origin::scripted(async |seen| {
        let rule = match seen.target.ends_with("shared") {
            true => "public, max-age=600",
            false => "max-age=600",
        };
        let user = seen.header("x-user").unwrap_or_default().to_owned();
        response(200, &[("cache-control", rule)], user)
    })
    .await;
    let routes = [("/app/{*rest}", "auth_profile = 'p'\ncache_profile = 'c'")];
    let site = site(&format!(
        "{}[[route]]\npath = '/files/{{*rest}}'\nmode = 'static'\nroot = 'files'\nauth_profile = 'p'
        [cache_profile.c]\n[auth_profile.p]\n{LOCAL}\nclaim_headers = {{ x-user = 'sub' }}
        token_from = ['header:authorization', 'header:x-token', 'cookie:t']\nforward_token = false",
        gateway(&origin, "", &routes)
    ));
    let key = Key::generate();
    site.write("keys.json", key.jwks());
    fs::create_dir(site.path("files")).unwrap();
    site.write("files/plan.txt", "secret");
    let redan = site.run().await;

    for (header, prefix) in [
        ("authorization", "Bearer "),
        ("x-token", ""),
        ("cookie", "t="),
    ] {
        for user in ["ann", "bob", "ann"] {
            let value = format!("{prefix}{}", key.token(json!({"sub": user})));
            let reply = ask(&redan, &format!("/app/{header}"), &[(header, &value)]).await;
            assert_eq!(reply.text(), user, "{header}");
        }
    }
    assert_eq!(origin.last().header("x-redan-authenticated"), None);

    let token = key.bearer(json!({"sub": "ann"}));
    let signed_in = [("authorization", token.as_str())];
    until("a hit", async || {
        ask(&redan, "/app/shared", &signed_in)
            .await
            .header("age")
            .is_some()
    })
    .await;
    let file = ask(&redan, "/files/plan.txt", &signed_in).await;
    assert_eq!(
        (&*file.text(), lines(&file, "cache-control")),
        ("secret", vec!["private, no-cache"])
    );
    for target in ["/app/shared", "/files/plan.txt"] {
        assert_eq!(ask(&redan, target, &[]).await.status, 401);
    }
}

#[tokio::test]
async fn an_audience_must_match_exactly() {
    let origin = Origin::saying("ok").await;
    let profile = LOCAL.replace("'api'", "['https://api.test/', 'shop']");
    let routes = [("/", "auth_profile = 'a'")];
    let site = site(&format!(
        "{}[auth_profile.a]\n{profile}",
        gateway(&origin, "", &routes)
    ));
    let key = Key::generate();
    site.write("keys.json", key.jwks());
    let redan = site.run().await;
    for (audience, is_ours) in [
        (json!("https://api.test/"), true),
        (json!(["other", "shop"]), true),
        (json!("http://api.test"), false),
        (json!("https://api.test"), false),
        (json!(["api.test", "https://shop/"]), false),
    ] {
        let token = key.bearer(json!({"aud": audience}));
        let reply = ask(&redan, "/", &[("authorization", &token)]).await;
        let expected = match is_ours {
            true => (200, vec![]),
            false => (401, vec!["Bearer error=\"invalid_token\""]),
        };
        assert_eq!(
            (reply.status, lines(&reply, CHALLENGE)),
            expected,
            "{audience}"
        );
    }
}
