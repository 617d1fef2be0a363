//! `redan test`.

use std::fs;

use redan_harness::Site;

use crate::site;

const MODES: [&[&str]; 2] = [&[], &["--through-envoy"]];

/// A configuration with no route and no upstream, and an empty `tests/`.
fn project() -> Site {
    let site = site("[waf_profile.p]\nmode = 'off'\nrules = ['rules.conf']\n[waf_profile.other]");
    site.write("rules.conf", include_str!("runner/rules.conf"));
    fs::create_dir_all(site.path("tests/deeper")).unwrap();
    site
}

/// Whether the command succeeded, and all that it printed.
fn test(site: &Site, arguments: &[&str]) -> (bool, String) {
    let mut command = site.command("test");
    command.args(["--profile", "p"]).args(arguments);
    let output = command.arg(site.path("tests")).output().unwrap();
    let text = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
    (output.status.success(), text)
}

#[test]
fn every_spelling_of_the_format_passes_with_and_without_envoy() {
    let site = project();
    let saved_on_windows = include_str!("runner/passing.yaml").replace('\n', "\r\n");
    site.write("tests/deeper/a.YML", format!("\u{feff}{saved_on_windows}"));
    site.write("tests/empty.yaml", "# nothing yet\n");
    site.write("tests/notes.txt", "not: [a test");
    for mode in MODES {
        assert_eq!(test(&site, mode), (true, "16 passed, 0 failed\n".into()));
    }
}

#[test]
fn each_check_can_fail_and_says_what_it_expected_and_what_happened() {
    let site = project();
    site.write("tests/a.yaml", include_str!("runner/failing.yaml"));
    for mode in MODES {
        let (passed, text) = test(&site, mode);
        assert!(
            !passed && text.ends_with("\n0 passed, 10 failed\n"),
            "{text}"
        );
        let refusal = match mode {
            [] => "got status 400 from Envoy (simulated: invalid HTTP version)",
            _ => "got status 400 from Envoy (http1.codec_error)",
        };
        let expected = [
            "expected status 200\n    got status 418; rules that matched: 1",
            "expected rule 1 to match\n    got status 200; no rule matched",
            "expected rule 1 not to match",
            "[id \"1\"] [msg \"Tea\"] [data \"tea in ARGS:q\"]",
            "expected no log line to match `Tea`",
            "expected `absent` in the response",
            "expected no response",
            "expected rule 2 not to match",
            "in stage 2:\n    `follow_redirect` needs a redirect",
            refusal,
        ];
        for (failure, expected) in text.split("FAIL ").skip(1).zip(expected) {
            assert!(failure.contains(expected), "no {expected:?} in {failure}");
        }
    }
}

#[test]
fn a_bad_file_is_named_with_line_and_cause() {
    let site = project();
    for (input, output, line, cause) in [
        (
            "{}",
            "{log: {expect_id: [1]}}",
            4,
            "unknown field `expect_id`",
        ),
        ("{}", "{log: {expect_ids: []}}", 4, "checks nothing"),
        ("{}", "{log_contains: '(a'}", 4, "unclosed group"),
        ("{}", "{status: 200, isolated: true}", 4, "exactly one rule"),
        ("{encoded_request: '!'}", "{status: 200}", 3, "not base64"),
        (
            "{data: a, encoded_data: YQ==}",
            "{status: 200}",
            3,
            "only one of",
        ),
        ("{data: '{{ rand 1 }}'}", "{status: 200}", 3, "`rand`"),
        ("{uri: @}", "{status: 200}", 3, "unexpected character"),
    ] {
        let file = format!("tests:\n- stages:\n  - input: {input}\n    output: {output}\n");
        site.write("tests/a.yaml", file);
        let (passed, text) = test(&site, &[]);
        assert!(text.contains(&format!("tests/a.yaml:{line}:")), "{text}");
        assert!(text.contains(cause), "{text}");
        assert!(
            !passed && text.ends_with("\n0 passed, 1 failed\n"),
            "{text}"
        );
    }
}

#[test]
fn finding_no_test_or_no_profile_is_a_failure() {
    let site = project();
    let (passed, text) = test(&site, &[]);
    assert!(!passed && text.contains("no test was found"), "{text}");
    assert!(text.ends_with("\n0 passed, 0 failed\n"), "{text}");

    site.save("[waf_profile.pp]");
    let (passed, text) = test(&site, &[]);
    assert!(!passed && text.contains("did you mean `pp`?"), "{text}");
}

#[test]
fn an_invalid_test_stops_no_other_in_its_file() {
    let site = project();
    let stage = |input| format!("- stages:\n  - input: {input}\n    output: {{status: 200}}\n");
    let [bad, good] = ["{stray: 1}", "{headers: {Host: a}}"].map(stage);
    site.write("tests/a.yaml", format!("tests:\n{good}{bad}{good}"));
    let (passed, text) = test(&site, &[]);
    assert!(
        text.contains("a.yaml:6:") && text.contains("`stray`"),
        "{text}"
    );
    assert!(
        !passed && text.ends_with("\n2 passed, 1 failed\n"),
        "{text}"
    );
}
