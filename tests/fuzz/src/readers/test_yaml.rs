//! A file of rule tests. It is refused with a message, or else each of its cases has a stage.

use redan_offline::rule_tests::suite;

use super::check_diagnostic;

pub fn check(input: &[u8]) -> bool {
    let file = suite::parse("fuzz.yaml".into(), &String::from_utf8_lossy(input));
    let cases = file
        .inspect_err(check_diagnostic)
        .map_or(Vec::new(), |file| file.cases);
    assert!(cases.iter().all(|case| !case.stages.is_empty()));
    !cases.is_empty()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let staged = "rule_id: 1
tests:
  - test_id: 1
    desc: a form
    stages:
      - input:
          method: POST
          uri: /a?b=c
          headers: &usual {Host: a.test, X-A: 1}
          data: 'q={{ \"a\" | repeat 3 }}'
        output: {status: [403, 400], log: {expect_ids: [1], match_regex: 'a+'}}
      - input: {headers: {<<: *usual, X-B: null}}
        output: {log: {no_expect_ids: [1]}}
      - input: {encoded_request: R0VUIC8=}
        output: {expect_error: true}
";
    let templated = "---\ntemplate: {uri: '/?q={{.Payload}}'}\ntests:\n- payload: tea\n  output: {status: 200}\n";
    vec![staged.into(), templated.into()]
}
