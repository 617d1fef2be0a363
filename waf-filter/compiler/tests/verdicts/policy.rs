//! What a profile's keys do, and what is said about wrong ones.

use crate::{Waf, encode, rules};

const ATTACK: &str = "' or 1=1--";

fn load(profile: &str) -> Result<Vec<String>, String> {
    let json = format!(r#"{{"profiles": {{"p": {profile}}}}}"#);
    let loaded = redan_compiler::load(json.as_bytes()).map_err(|problem| problem.to_string())?;
    Ok(loaded.warnings.iter().map(ToString::to_string).collect())
}

#[test]
fn an_exclusion_needs_its_rule_field_and_path_to_match() {
    let waf =
        Waf::new(r#"{"exclusions": [{"rule": "sql", "field": "text", "path": "/posts/{id}"}]}"#);
    let body = |key: &str, value: &str| format!(r#"{{"post": {{"{key}": ["{value}"]}}}}"#);
    assert!(waf.json("/posts/7", &body("text", ATTACK)).is_empty());
    assert!(!waf.json("/posts/7", &body("title", ATTACK)).is_empty());
    assert!(
        !waf.json("/posts/7", &body("text", "<script>x()"))
            .is_empty()
    );
    assert!(!waf.json("/posts/7/edit", &body("text", ATTACK)).is_empty());
    assert!(!waf.judge("/posts/7", &[("text", ATTACK)], b"").is_empty());
}

#[test]
fn no_spelling_of_a_path_borrows_an_exclusion() {
    let waf = Waf::new(r#"{"exclusions": [{"path": "/docs/{*rest}"}]}"#);
    let query = format!("?q={}", encode(ATTACK));
    assert!(waf.judge(&format!("/docs/a{query}"), &[], b"").is_empty());
    for path in [
        "/docs/../a",
        "/docs/..;/a",
        "/docs/%2E%2e/a",
        "/docs/%252e%252e/a",
        "/docsx",
    ] {
        let findings = waf.judge(&format!("{path}{query}"), &[], b"");
        assert!(rules(&findings).contains(&"sql-condition"), "{path}");
    }
}

#[test]
fn only_the_configuration_says_which_private_address_is_the_site() {
    for (own, linked, passes) in [
        ("", "10.0.0.5:8080", false),
        ("", "10.0.0.5", false),
        (r#""10.0.0.5:8080""#, "10.0.0.5:8080", true),
        (r#""10.0.0.5:8080""#, "10.0.0.6:8080", false),
        (r#""10.0.0.5""#, "10.0.0.5", true),
        (r#""10.0.0.5""#, "10.0.0.5:80", true),
        (r#""10.0.0.5""#, "10.0.0.5:6379", false),
        (r#""10.0.0.5""#, "10.0.0.50", false),
        (r#""[FD00::1]:81""#, "[fd00::1]:81", true),
    ] {
        let page = format!("http://{linked}/login");
        let headers = [(":authority", linked), ("referer", &page)];
        let waf = Waf::new(&format!(r#"{{"own_hosts": [{own}]}}"#));
        let findings = waf.judge(&format!("/?next={page}"), &headers, b"");
        assert_eq!(findings.is_empty(), passes, "{linked} with {own}");
    }
}

#[test]
fn deny_patterns_see_through_case_and_escapes_and_across_fields() {
    let waf = Waf::new(r#"{"mode": "off", "deny_patterns": ["Top-Secret", "debug=true"]}"#);
    for target in [
        "/?a=top-secret",
        "/TOP%2Dsecret",
        "/?a=top%252Dsecret",
        "/?debug=true",
    ] {
        assert_eq!(
            rules(&waf.judge(target, &[], b"")),
            ["deny-pattern"],
            "{target}"
        );
    }
    assert_eq!(
        rules(&waf.json("/", r#"{"top\u002dsecret": 1}"#)),
        ["deny-pattern"]
    );
    assert!(waf.query(ATTACK).is_empty());
}

#[test]
fn entropy_is_judged_on_string_values_alone() {
    let waf = Waf::new(r#"{"entropy_check": true, "entropy_threshold": 5.5}"#);
    let varied: String = ('a'..='z').chain('A'..='Z').chain('0'..='9').collect();
    assert_eq!(
        rules(&waf.json("/", &format!(r#"["{varied}"]"#))),
        ["entropy"]
    );
    assert!(
        waf.json("/", &format!(r#"{{"{varied}": "plain"}}"#))
            .is_empty()
    );
    let image: Vec<u8> = (0..=255).collect();
    assert!(
        waf.judge("/", &[("content-type", "image/png")], &image)
            .is_empty()
    );
    let head = b"--b\r\nContent-Disposition: form-data; name=f; filename=a.png\r\n\r\n";
    let upload = [head, image.as_slice(), b"\r\n--b--"].concat();
    let multipart = [("content-type", "multipart/form-data; boundary=b")];
    assert!(waf.judge("/", &multipart, &upload).is_empty());
}

#[test]
fn the_allow_list_can_be_replaced_or_extended() {
    let status = |profile: &str, content_type| {
        Waf::new(profile)
            .exchange("/", &[("content-type", content_type)], b"x")
            .status()
    };
    let usual = r#"{"content_types": ["default"]}"#;
    assert_eq!(status("{}", "application/x-own"), None);
    assert_eq!(status(usual, "application/x-own"), Some(415));
    assert_eq!(status(usual, "application/jsonx"), Some(415));
    assert_eq!(
        status(
            r#"{"content_types": ["Application/X-Own"]}"#,
            "application/x-own"
        ),
        None
    );
    assert_eq!(
        status(r#"{"content_types": ["application/x-own"]}"#, "text/plain"),
        Some(415)
    );
    assert_eq!(
        status(r#"{"content_types": ["default", "a/b"]}"#, "text/plain"),
        None
    );
    assert_eq!(status("{}", "text/plain; charset=utf-16"), Some(415));
}

#[test]
fn faults_name_their_place_and_cause() {
    for (profile, expected) in [
        (
            r#"{"block_status": 200}"#,
            "profiles.p.block_status: 200 is not between 400 and 599",
        ),
        (
            r#"{"deny_patterns": ["a", ""]}"#,
            "profiles.p.deny_patterns[1]: an empty pattern",
        ),
        (r#"{"exclusions": [{}]}"#, "needs a rule, a field or a path"),
        (
            r#"{"exclusions": [{"rule": "sql-unoin"}]}"#,
            "did you mean \"sql-union\"?",
        ),
        (
            r#"{"exclusions": [{"rule": "body-size"}]}"#,
            "change max_body_mb instead",
        ),
        (
            r#"{"exclusions": [{"field": "headers:x"}]}"#,
            "did you mean \"header\"?",
        ),
        (
            r#"{"exclusions": [{"path": "/a*b"}]}"#,
            "exclusions[0].path[0]: in \"/a*b\"",
        ),
        (r#"{"max_body_mb": 0}"#, "max_body_mb: 0 does not mean"),
        (r#"{"max_body_mb": 1e-9}"#, "every body would get 413"),
        (
            r#"{"own_hosts": ["*.a.test"]}"#,
            "is not one name or address",
        ),
        (r#"{"max_json_dept": 3}"#, "unknown field `max_json_dept`"),
    ] {
        let message = load(profile).unwrap_err();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn an_exclusion_without_effect_is_named() {
    let warnings = load(r#"{"exclusions": [{"rule": "xss-markup"}]}"#).unwrap();
    assert!(warnings[0].contains("has no effect"), "{warnings:?}");
}

#[test]
fn a_limit_that_defeats_its_purpose_is_named() {
    let warnings = load(r#"{"inspect_body_mb": 0}"#).unwrap();
    assert!(warnings[0].contains("no body is inspected"), "{warnings:?}");
    let warnings = redan_compiler::load(br#"{"max_buffered_mb": 1}"#)
        .unwrap()
        .warnings;
    assert!(
        warnings[0].message.contains("less than one body"),
        "{warnings:?}"
    );
}

#[test]
fn a_stored_policy_compiles_in_spite_of_newer_checks() {
    let policy = serde_json::from_str(r#"{"profiles": {"p": {"max_body_mb": 0}}}"#).unwrap();
    assert!(redan_compiler::compile(&policy).is_err());
    assert!(redan_compiler::recompile(&policy).is_ok());
}

#[test]
fn numbers_may_come_as_doubles() {
    assert_eq!(
        load(r#"{"block_status": 403.0, "max_fields": 1e6}"#),
        Ok(Vec::new())
    );
    assert!(load(r#"{"block_status": 403.5}"#).is_err());
}

/// Written by the first release. It must keep opening, with its rule file and its settings.
#[test]
fn a_stored_bundle_of_format_1_still_opens() {
    let loaded = redan_compiler::load(include_bytes!("../bundles/format-1.bundle")).unwrap();
    let waf = Waf(std::sync::Arc::new(loaded.plan));
    let status = |target| waf.exchange(target, &[], b"").status();
    assert_eq!(
        ["/?a=ruled", "/?a=denied", "/?a=fine"].map(status),
        [Some(451), Some(418), None]
    );
}
