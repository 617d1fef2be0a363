use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::json;

use super::jwks::signing_keys;
use crate::{Config, Diagnostic};

const AUTH: &str = "auth_profile = 'p'\n[auth_profile.p]\nissuer = 'https://id.invalid'\n";
const CORS: &str = "cors_profile = 'p'\n[cors_profile.p]\n";

/// `rest` begins inside the only route.
fn load(rest: &str) -> Result<Config, Diagnostic> {
    Config::from_text(&format!(
        "[server]\nlisten_http = ':8080'\n[upstreams]\napp = ':3000'\n[[route]]\npath = '/'\nupstream = 'app'\n{rest}"
    ))
}

#[test]
fn a_fault_is_named_on_its_line() {
    let api = &format!("{AUTH}audience = 'api'\n");
    let (limited, cors) = (
        "rate_limit_rps = 1\n",
        &format!("{CORS}origins = ['https://a.test']\n"),
    );
    for (before, line, expected) in [
        ("", "allow = []", "admit no one"),
        ("", "deny = ['10.0.0.0/33']", "not an address"),
        ("", "rate_limit_rps = 0", "must be between"),
        ("", "rate_limit_rps = nan", "must be between"),
        ("", "rate_limit_window_secs = 5", "needs `rate_limit_rps`"),
        ("", "rate_limit_key = 'address'", "needs `rate_limit_rps`"),
        (limited, "rate_limit_window_secs = 0", "must be between"),
        (limited, "rate_limit_key = 'cookie:a'", "is not a key"),
        (
            limited,
            "rate_limit_key = 'header:'",
            "not the name of a header",
        ),
        (
            limited,
            "rate_limit_key = 'claim:sub'",
            "needs an `auth_profile`",
        ),
        (limited, "rate_limit_keys_per_address = 2", "header:NAME"),
        ("", "cors_profile = 'x'", "unknown cors_profile"),
        ("", "auth_profile = 'x'", "unknown auth_profile"),
        (CORS, "origins = []", "is empty"),
        (CORS, "origins = ['a.test']", "needs a scheme"),
        (
            CORS,
            "origins = ['https://a.test/app']",
            "cannot have a path",
        ),
        (CORS, "origins = ['https://*a.test']", "only at its start"),
        (CORS, "origins = ['null']", "any page can claim"),
        (
            &format!("{CORS}credentials = true\n"),
            "origins = ['*']",
            "with `credentials",
        ),
        (cors, "methods = ['GET, PUT']", "not a method"),
        (cors, "headers = ['*', 'a']", "must be alone"),
        (AUTH, "audience = []", "must name this service"),
        (
            api,
            "jwks_url = 'http://id.invalid/keys'",
            "except on loopback",
        ),
        (api, "jwks_path = 'absent.json'", "cannot be read"),
        (api, "token_from = ['body:a']", "not a place for a token"),
        (
            &format!("{api}token_from = ['query:t']\n"),
            "forward_token = false",
            "cannot be kept",
        ),
        (api, "clock_skew_secs = 0", "must be between"),
        (
            &format!("{api}token_from = ['query:t']\n[access_log]\n"),
            "query = true",
            "would hold the tokens",
        ),
        (api, "require_claims = { role = [] }", "needs a text"),
        (api, "require_scopes = ['read write']", "not a scope"),
        (
            api,
            "claim_headers = { Content_Length = 'sub' }",
            "another job",
        ),
        (
            api,
            "claim_headers = { x-user = '%REQ(a)%' }",
            "not the name of a claim",
        ),
        (
            api,
            "login = { client_id = 'a', client_secret_path = 'absent' }",
            "cannot read",
        ),
    ] {
        let shown = load(&format!("{before}{line}"))
            .err()
            .expect(line)
            .to_string();
        assert!(shown.contains(expected) && shown.contains(line), "{shown}");
    }
}

#[test]
fn a_private_address_is_not_internal_where_a_nat_may_have_given_it() {
    let networks = load("internal_only = true")
        .unwrap()
        .gates
        .internal_networks;
    assert!(networks.iter().all(|network| network.addr().is_loopback()));
}

#[test]
fn what_has_no_effect_or_may_mislead_is_a_warning() {
    for (rest, expected) in [
        ("internal_only = true", "only this machine"),
        ("[cors_profile.p]\norigins = ['*']", "no route uses"),
    ] {
        let warnings = load(rest).unwrap().warnings;
        assert!(warnings[0].message().contains(expected), "{warnings:?}");
    }
}

#[test]
fn a_file_without_listeners_has_no_gates() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "[[route]]\npath = '/'\ndeny = ['::1']").unwrap();
    let loaded = Config::load(
        file.path(),
        &mut Default::default(),
        &mut Default::default(),
    );
    let error = loaded.err().unwrap();
    assert!(
        error.message().contains("`deny` needs a gateway"),
        "{error}"
    );
}

#[test]
fn a_window_holds_whole_requests_and_keeps_the_rate() {
    for (rps, window, requests, refill_ms, retry_after) in [
        (10.0, 1, 10, 1000, 1),
        (0.1, 1, 1, 10_000, 10),
        (0.0833, 60, 5, 60_024, 13),
        (2.5, 1, 3, 1200, 1),
    ] {
        let config = load(&format!(
            "rate_limit_rps = {rps}\nrate_limit_window_secs = {window}"
        ))
        .unwrap();
        let route = config.gates.routes.values().next().unwrap();
        let rate = route.rate_limit.as_ref().unwrap().rate;
        let expected = (requests, Duration::from_millis(refill_ms), retry_after);
        assert_eq!((rate.requests, rate.refill, rate.retry_after()), expected);
    }
}

#[test]
fn a_key_set_keeps_only_usable_signing_keys() {
    let bytes = |count| URL_SAFE_NO_PAD.encode(vec![0x81; count]);
    let rsa = json!({"kty": "RSA", "n": bytes(256), "e": "AQAB"});
    let mixed = json!({"keys": [{"use": "enc", "alg": "RSA-OAEP"}, rsa]}).to_string();
    assert_eq!(signing_keys(&mixed), Ok(json!({"keys": [rsa]}).to_string()));
    for (key, expected) in [
        (json!({"use": "enc"}), "no signing key"),
        (json!({"kty": "RSA", "n": bytes(128), "e": "AQAB"}), "2048"),
        (
            json!({"kty": "RSA", "n": bytes(256), "e": "AQ"}),
            "exponent",
        ),
        (
            json!({"kty": "RSA", "n": bytes(256), "e": "AQAB", "d": "AQ"}),
            "private",
        ),
        (
            json!({"kty": "RSA", "n": bytes(256), "e": "AQAB", "alg": "HS256"}),
            "`alg`",
        ),
        (
            json!({"kty": "EC", "crv": "P-256", "x": bytes(32), "y": bytes(32)}),
            "not a point",
        ),
        (
            json!({"kty": "OKP", "crv": "Ed25519", "x": "+/"}),
            "base64url",
        ),
        (json!({"kty": "oct", "k": bytes(8)}), "fewer than 32"),
    ] {
        let error = signing_keys(&json!({"keys": [key]}).to_string()).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}
