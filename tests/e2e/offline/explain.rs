use serde_json::{Value, json};

use super::{APP, INJECTION, failure, json, redan, text};
use crate::site;

const SCORING: &str = r#"SecAction "id:1,phase:1,nolog,pass,setvar:tx.inbound_anomaly_score_threshold=5"

SecRule ARGS "@rx green\s+tea" \
    "id:10,phase:2,pass,log,msg:'Tea',t:htmlEntityDecode,t:trim,t:lowercase,setvar:tx.anomaly_score=+5"
SecRule ARGS "@contains milk" "id:11,phase:2,pass,log,setvar:tx.anomaly_score=+2"
SecRule REQUEST_METHOD "@streq PATCH" "id:12,phase:1,pass,log,setvar:tx.anomaly_score=+5"
SecRule TX:anomaly_score "@ge %{tx.inbound_anomaly_score_threshold}" "id:99,phase:2,deny,log"
"#;

fn steps(found: &Value) -> Vec<String> {
    let steps = found["trails"][0]["steps"].as_array().unwrap().iter();
    steps
        .map(|step| {
            format!(
                "{}: {}",
                step["step"].as_str().unwrap(),
                step["text"].as_str().unwrap()
            )
        })
        .collect()
}

#[test]
fn a_seclang_match_shows_its_place_its_decodings_and_the_least_that_lets_it_pass() {
    let site = site(&format!(
        "{APP}[waf_profile.p]\nmode = 'off'\nrules = 'own.conf'\n"
    ));
    site.write("own.conf", SCORING);
    let order = [
        "shop.test/order/7",
        "-d",
        "drink=A+%26%2371;reen+TEA",
        "--data-urlencode",
        "with=oat milk",
    ];
    let told = json(&site, "explain", &order);
    assert_eq!(
        (&told["verdict"], &told["status"]),
        (&json!("block"), &json!(403))
    );
    assert_eq!(told["score"], json!({"inbound": 7, "threshold": 5}));
    let tea = &told["matches"][0];
    assert_eq!(
        [&tea["rule"], &tea["file"], &tea["line"]],
        [&json!("10"), &json!("own.conf"), &json!(3)]
    );
    assert_eq!(
        steps(tea),
        [
            "as sent: A+%26%2371;reen+TEA",
            "URL-decoded: A &#71;reen TEA",
            "htmlEntityDecode: A Green TEA",
            "lowercase: a green tea"
        ]
    );
    // Milk alone stays below the threshold, and the rule that judges the score is never offered.
    assert_eq!(
        told["exclusions"],
        json!([{"rule": "10", "field": "form:drink", "path": "/order/7"}])
    );

    let shown = text(&site, "explain", &order);
    assert!(
        shown.contains("    lowercase         a green tea\n                        ^^^^^^^^^\n"),
        "{shown}"
    );
    assert!(!shown.contains('\x1b'), "{shown}");
    let pasted = &shown[shown.find("[[waf_profile").unwrap()..];
    site.save(&format!(
        "{APP}[waf_profile.p]\nmode = 'off'\nrules = 'own.conf'\n{pasted}"
    ));
    assert_eq!(json(&site, "explain", &order)["verdict"], "pass");

    let told = json(&site, "explain", &["-X", "PATCH", "/a"]);
    assert_eq!(
        told["exclusions"],
        json!([{"rule": "12", "field": null, "path": "/a"}])
    );
}

#[test]
fn a_signature_is_retraced_through_its_layers_and_each_hidden_finding_gets_its_exclusion() {
    let site = site(&format!("{APP}[waf_profile.p]\n"));
    // Base64 of `%3Cscript%3Ealert(1)`, which a block of the query keeps the WAF from reading.
    let body = r#"{"items": [{"note": "JTNDc2NyaXB0JTNFYWxlcnQoMSk="}]}"#;
    let request = |url| {
        json(
            &site,
            "explain",
            &[url, "-H", "Content-Type: application/json", "-d", body],
        )
    };
    let told = request("/");
    let found = &told["matches"][0];
    assert_eq!(
        steps(found)[1..],
        [
            "Base64 decoded: %3Cscript%3Ealert(1)",
            "escapes undone: <script>alert(1)"
        ]
    );
    let source = std::fs::read_to_string(format!(
        "{}/../{}",
        env!("CARGO_MANIFEST_DIR"),
        found["file"].as_str().unwrap()
    ));
    let after = found["line"].as_u64().unwrap() as usize;
    assert_eq!(
        source.unwrap().lines().nth(after).unwrap(),
        format!("id = {}", found["rule"])
    );

    let url = format!("/?id={INJECTION}");
    let told = request(&url);
    let mut fields: Vec<_> = told["exclusions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|own| own["field"].as_str().unwrap())
        .collect();
    fields.dedup();
    assert_eq!(fields, ["query:id", "json:items.*.note"]);

    let told = json(
        &site,
        "explain",
        &["/", "-H", "content-encoding: x", "-d", "a"],
    );
    assert!(
        told["obstacle"]
            .as_str()
            .unwrap()
            .contains("change `on_unknown_encoding`"),
        "{told}"
    );
}

#[test]
fn a_request_is_the_same_however_it_is_given() {
    let site = site(&format!("{APP}[waf_profile.p]\n"));
    let head = "POST /a HTTP/1.1\nHost: h\nContent-Type: application/x-www-form-urlencoded\n";
    let expected = json(
        &site,
        "explain",
        &["http://h/a", "-d", &format!("id={INJECTION}")],
    );
    assert_eq!(expected["verdict"], "block");
    for raw in [
        format!("{head}\nid={INJECTION}\n"),
        format!("\u{feff}\n{head}Content-Length: 4\n\nid={INJECTION}\n\n").replace('\n', "\r\n"),
        format!("{head}Transfer-Encoding: chunked\n\n3\nid=\n10\n{INJECTION}\n0\n\n"),
    ] {
        site.write("request.txt", &raw);
        assert_eq!(
            json(&site, "explain", &["-f", "request.txt"]),
            expected,
            "{raw}"
        );
    }
    site.write("request.txt", "no request");
    assert!(failure(&site, "explain", &["-f", "request.txt"]).contains("no HTTP request"));
    assert!(failure(&site, "explain", &["/", "-H", "no colon"]).contains("like 'Name: value'"));
    assert_eq!(redan(&site, "explain", &[]).status.code(), Some(2));
}

#[test]
fn an_audit_record_is_read_out_and_a_clients_bytes_never_reach_the_terminal() {
    let site = site(&format!("{APP}[waf_profile.p]\n"));
    let record = json!({
        "event": "waf", "method": "GET", "host": "h\u{1b}[2J", "path": "/a/***", "route": "/{*rest}", "profile": "p",
        "action": "shadow", "status": 400, "policy_version": "0",
        "matches": [{"rule": "sql-condition", "field": "query:\u{9b}\"\n[x]", "detail": "\u{1b}]0;1 or 1=1"}],
    });
    site.write("record.json", format!("{record:#}"));
    let told = json(&site, "explain", &["-f", "record.json"]);
    assert_eq!(told["matches"][0]["file"], "waf-filter/signatures/sql.toml");
    assert_eq!(
        told["exclusions"],
        json!([{"rule": "sql-condition", "field": "query:*", "path": "/a/{id}"}])
    );
    assert_eq!(told["exclusions_tried"], false);

    let coloured = |no_colour: &str| {
        let mut command = site.command("explain");
        command
            .arg(record.to_string())
            .env("CLICOLOR_FORCE", "1")
            .env("NO_COLOR", no_colour);
        String::from_utf8(command.output().unwrap().stdout).unwrap()
    };
    let shown = coloured("");
    assert!(
        shown.is_ascii() && shown.contains(r"h\x1b[2J") && shown.contains("\x1b[1m"),
        "{shown}"
    );
    assert!(!coloured("1").contains('\x1b'));
}

#[test]
fn a_file_without_listeners_chooses_as_the_filter_does() {
    let site = site("");
    site.write(
        "redan.toml",
        "[waf_profile.p]\n[cache_profile.c]\n[[route]]\npath = '/open/{*rest}'\ncache_profile = 'c'\nwaf_profile = false\n\
         [[route]]\nenvoy_route = 'shop-*'\nwaf_profile = 'p'\nwaf_shadow = true\n",
    );
    let url = format!("/open/a?id={INJECTION}");
    let told = json(&site, "explain", &[&url]);
    assert_eq!(
        (&told["verdict"], &told["cache"]["may_serve"]),
        (&json!("pass"), &json!(true))
    );
    let told = json(&site, "explain", &[&url, "--envoy-route", "shop-1"]);
    assert_eq!(
        (&told["verdict"], &told["route"]),
        (&json!("shadow"), &json!("shop-*"))
    );
    let told = json(&site, "explain", &[&url.replace("/a", "/../a")]);
    assert_eq!(
        (&told["verdict"], &told["profile"]),
        (&json!("block"), &json!("default"))
    );
}

#[test]
fn a_chain_is_excluded_for_what_it_looks_for_and_a_sum_is_a_score_by_any_name() {
    let site = site(&format!(
        "{APP}[waf_profile.p]\nmode = 'off'\nrules = 'own.conf'\n"
    ));
    site.write(
        "own.conf",
        r#"SecRule ARGS "@contains tea" "id:4,phase:2,pass,log,chain"
           SecRule REQUEST_HEADERS:User-Agent "@contains curl" "setvar:tx.bad=+5"
           SecRule TX:bad "@ge 5" "id:3,phase:2,deny,log""#,
    );
    let told = json(&site, "explain", &["/a?q=tea"]);
    assert_eq!(
        told["exclusions"],
        json!([{"rule": "4", "field": "query:q", "path": "/a"}])
    );
    assert_eq!(told["matches"][1]["keeps_score"], true);
}

#[test]
fn a_lone_cache_profile_is_for_every_request_and_none_for_none() {
    let site = site("");
    for (file, may_serve) in [("[cache_profile.c]", true), ("[waf_profile.p]", false)] {
        site.write("redan.toml", file);
        assert_eq!(
            json(&site, "explain", &["/a"])["cache"]["may_serve"],
            may_serve,
            "{file}"
        );
    }
}
