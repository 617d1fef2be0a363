//! Variables, operators and macros.

use std::time::Duration;

use super::{Case, Rules, get, post};

/// Each member that `target` selects in phase 4, as `NAME=value;`.
fn members(target: &str, case: &Case<'_>) -> String {
    let mut rules = Rules::new(&format!(
        "SecResponseBodyAccess On
        SecRule {target} @unconditionalMatch \"id:1,phase:4,nolog,setvar:'tx.a=%{{tx.a}}%{{MATCHED_VAR_NAME}}=%{{MATCHED_VAR}};'\""
    ));
    rules.hosts(|host| host.now = Duration::from_secs(1_709_211_906));
    rules.variable(case, "a")
}

#[test]
fn the_head_has_modsecuritys_variables() {
    let case = Case {
        headers: vec![
            ("cookie", "id=1; flag"),
            ("authorization", "Basic YW5uOnB3"),
        ],
        response: "hello",
        ..get("/a%20b/c.php?x=1+2&Xy=%41&x=3")
    };
    for (target, expected) in [
        ("ARGS:X", "ARGS:X=1 2;ARGS:X=3;"),
        ("ARGS|!ARGS:/^x$|z/", "ARGS:Xy=A;"),
        ("ARGS_GET_NAMES:'/y/'", "ARGS_GET_NAMES:Xy=Xy;"),
        ("&ARGS|&ARGS:none", "ARGS=3;ARGS:none=0;"),
        (
            "REQUEST_COOKIES",
            "REQUEST_COOKIES:id=1;REQUEST_COOKIES:flag=;",
        ),
        (
            "REQUEST_HEADERS:Host|SERVER_NAME",
            "REQUEST_HEADERS:Host=a.test:81;SERVER_NAME=a.test;",
        ),
        (
            "REQUEST_FILENAME|REQUEST_BASENAME",
            "REQUEST_FILENAME=/a b/c.php;REQUEST_BASENAME=c.php;",
        ),
        (
            "REQUEST_LINE",
            "REQUEST_LINE=GET /a%20b/c.php?x=1+2&Xy=%41&x=3 HTTP/1.1;",
        ),
        (
            "REMOTE_ADDR|REMOTE_USER",
            "REMOTE_ADDR=127.0.0.1;REMOTE_USER=ann;",
        ),
        ("ARGS_COMBINED_SIZE", "ARGS_COMBINED_SIZE=9;"),
        (
            "TIME|TIME_DAY|TIME_MON|TIME_WDAY",
            "TIME=13:05:06;TIME_DAY=29;TIME_MON=1;TIME_WDAY=4;",
        ),
        (
            "RESPONSE_STATUS|RESPONSE_BODY",
            "RESPONSE_STATUS=200;RESPONSE_BODY=hello;",
        ),
        ("RESPONSE_CONTENT_TYPE", "RESPONSE_CONTENT_TYPE=text/html;"),
    ] {
        assert_eq!(members(target, &case), expected);
    }
}

#[test]
fn each_kind_of_body_has_its_variables() {
    let json = post("application/json", r#"{"a":[{"b":null},7],"c":{}}"#);
    let xml = post("text/xml", "<s:a k='v'><b>x<c>y</c></b> <b>z</b></s:a>");
    let parts = "--b\r\nContent-Disposition: form-data; name=f; filename=a.txt\r\n\r\nabc\r\n--b--";
    let multipart = post("multipart/form-data; boundary=\"b\"", parts);
    for (target, case, expected) in [
        (
            "ARGS",
            &json,
            "ARGS:json.a.array_0.b=;ARGS:json.a.array_1=7;ARGS:json.c=;",
        ),
        (
            "REQBODY_PROCESSOR|REQBODY_ERROR",
            &json,
            "REQBODY_PROCESSOR=JSON;REQBODY_ERROR=0;",
        ),
        (
            "REQBODY_ERROR",
            &post("application/json", "{"),
            "REQBODY_ERROR=1;",
        ),
        (
            "ARGS_POST",
            &post("application/x-www-form-urlencoded", "a=%41"),
            "ARGS_POST:a=A;",
        ),
        (
            "ARGS|REQUEST_BODY",
            &post("text/plain", "a=1"),
            "REQUEST_BODY=a=1;",
        ),
        ("XML:/*|XML://@*", &xml, "XML:/*=xy z;XML://@*:k=v;"),
        (
            "XML:/a/b|XML://c/text()|XML:/a/@k",
            &xml,
            "XML:/a/b=xy;XML:/a/b=z;XML://c/text()=y;XML:/a/@k=v;",
        ),
        ("XML:/*|REQUEST_BODY", &xml, "XML:/*=xy z;"),
        ("XML://*|!XML:/a/b", &xml, "XML://*=xy z;"),
        (
            "REQUEST_BODY",
            &post("text/xml", "<a/>"),
            "REQUEST_BODY=<a/>;",
        ),
        (
            "REQUEST_HEADERS:Transfer-Encoding",
            &json,
            "REQUEST_HEADERS:Transfer-Encoding=chunked;",
        ),
        (
            "FILES|FILES_SIZES",
            &multipart,
            "FILES:f=a.txt;FILES_SIZES:f=3;",
        ),
        (
            "MULTIPART_STRICT_ERROR",
            &multipart,
            "MULTIPART_STRICT_ERROR=1;",
        ),
    ] {
        assert_eq!(members(target, case), expected);
    }
}

#[test]
fn each_operator_matches_one_value_and_not_the_other() {
    for (operator, matching, other) in [
        ("^a.c$", "a\nc", "abc\n"),
        ("!@rx ^\\d+$", "1a", "12"),
        ("@rx ^%{tx.b}$", "two", "three"),
        ("@pm Red gr|65|en", "GREEN", "blue"),
        ("@streq a \\\"b", "a \"b", "a \"bc"),
        ("@beginsWith %{REQUEST_METHOD}", "GETS", "xGET"),
        ("@endsWith .pdf", "a.pdf", "a.pdfx"),
        ("@contains b c", "ab cd", "bc"),
        ("@containsWord cat", "cats, a cat.", "concat"),
        ("@within %{tx.b}", "two", "three"),
        ("@gt -2", "-1x", "-2"),
        ("@le 0", "abc", "1"),
        (
            "@ipMatch 10.0.0.0/8,::1, 192.0.2.7",
            "::ffff:10.1.1.1",
            "192.0.2.8",
        ),
        ("@validateByteRange 10, 97-122", "aB", "a\nb"),
        ("@validateUrlEncoding", "%4", "%41"),
        (
            "@verifyCC \\d{16}",
            "1234567812345678 4111111111111111",
            "4111111111111112",
        ),
        ("@detectSQLi", "1' or '1'='1", "O'Reilly"),
        ("@detectXSS", "<script>x()", "a < b"),
    ] {
        let rules = Rules::new(&format!(
            "SecAction id:1,nolog,setvar:tx.b=one|two\nSecRule ARGS \"{operator}\" id:2"
        ));
        for (value, expected) in [(matching, "2"), (other, "")] {
            let target = format!("/?v={}", crate::encode(value));
            assert_eq!(
                rules.verdict(&get(&target)),
                expected,
                "{operator} on {value:?}"
            );
        }
    }
}

#[test]
fn transformations_apply_in_order_and_multi_match_sees_each_step() {
    let rules = Rules::new(
        "SecDefaultAction phase:2,pass,log,t:lowercase
        SecRule ARGS \"@streq a b\" id:1,t:urlDecode,t:compressWhitespace
        SecRule ARGS \"@streq a b\" id:2,t:none,t:urlDecode,t:compressWhitespace
        SecRule ARGS \"@streq a  b\" id:3,t:urlDecode,t:removeWhitespace,multiMatch
        SecRule ARGS \"@eq 6\" id:4,t:length",
    );
    assert_eq!(rules.verdict(&get("/?v=A%2520+b")), "1 3 4");
}

#[test]
fn captures_and_matches_pass_along_a_chain() {
    let rules = Rules::new(
        "SecRule ARGS \"^(\\w+)-(x)?(\\d+)$\" \"id:1,capture,chain,setvar:tx.a=+1,setvar:tx.seen_%{tx.1}=%{tx.3}\"
            SecRule MATCHED_VARS \"@endsWith 7\" chain
            SecRule TX:/^SEEN_/ \"@gt 5\" \"setvar:tx.b=%{MATCHED_VAR_NAME}\"",
    );
    let case = get("/?p=One-2&q=two-7&r=none");
    assert_eq!(rules.verdict(&case), "1");
    assert_eq!(
        ["a", "b"].map(|name| rules.variable(&case, name)),
        ["2", "TX:seen_two"]
    );
    assert_eq!(rules.verdict(&get("/?p=one-8")), "");
}

#[test]
fn messages_are_expanded_without_secrets() {
    let rules = Rules::new(
        "SecRule ARGS|REQUEST_URI|REQUEST_COOKIES evil \"id:1,capture,msg:'rule %{RULE.id}',\
            logdata:'%{TX.0} in %{MATCHED_VAR_NAME}: %{MATCHED_VAR} %{REQUEST_HEADERS.x-key}'\"",
    );
    let case = Case {
        headers: vec![("x-key", "hunter2")],
        ..get("/?q=an+evil&password=evil2")
    };
    let exchange = rules.run(&case);
    let logged: Vec<_> = exchange
        .findings()
        .iter()
        .map(|f| (&*f.field, &*f.detail))
        .collect();
    assert_eq!(
        logged,
        [
            ("query:q", "evil in ARGS:q: an evil ***"),
            ("query:password", "*** in ARGS:password: *** ***"),
            ("uri", "*** in REQUEST_URI: *** ***"),
        ]
    );
    assert_eq!(exchange.findings()[0].message, "rule 1");
}

#[test]
fn no_variable_carries_a_secret_into_another_rules_message() {
    let rules = Rules::new(
        "SecRule ARGS:password (.+) id:1,nolog,capture,setvar:tx.p=%{ARGS.password}
        SecRule ARGS:q a id:2,msg:%{tx.p}%{tx.1}
        SecRule ARGS:q \"@contains a\" id:3,phase:2,capture,msg:%{tx.0}%{tx.1}
        SecRule ARGS:q a id:4,phase:2,chain,msg:%{MATCHED_VAR}
            SecRule TX:p .",
    );
    let exchange = rules.run(&get("/?password=hunter2&q=a"));
    let messages: Vec<_> = exchange.findings().iter().map(|f| &f.message).collect();
    assert_eq!(messages, ["******", "a", "***"]);
}

#[test]
fn padding_does_not_push_a_value_out_of_a_macro() {
    let rules =
        Rules::new("SecRule ARGS . id:1,nolog,setvar:tx.v=x%{MATCHED_VAR}\nSecRule TX:v bad id:2");
    let body = format!("a={}bad", "x".repeat(100_000));
    assert_eq!(
        rules.verdict(&post("application/x-www-form-urlencoded", &body)),
        "2"
    );
}

#[test]
fn a_capture_in_a_long_value_reaches_its_own_rule_and_later_ones() {
    let body = format!("a={}id7", "x".repeat(10_000));
    let case = post("application/x-www-form-urlencoded", &body);
    for reader in [
        ",setvar:tx.a=%{tx.1}",
        "\nSecAction id:2,setvar:tx.a=%{tx.1}",
    ] {
        let rules = Rules::new(&format!("SecRule ARGS id(.) id:1,capture{reader}"));
        assert_eq!(rules.variable(&case, "a"), "7");
    }
}
