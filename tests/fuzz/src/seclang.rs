//! Rules, a request and a response. Rules compile or are refused, and what the compiler folds and
//! screens away changes no verdict.

use redan_compiler::Policy;
use serde_json::json;

use crate::input::{Message, joined, sections};
use crate::samples::{RESPONSE, RULES, requests};
use crate::waf::{NoFiles, both_plans, judge};

pub fn check(input: &[u8]) -> bool {
    let [rules, request, response] = sections(input);
    let policy = policy("off", &String::from_utf8_lossy(rules));
    let Some(plans) = both_plans(&policy, &mut NoFiles) else {
        return false;
    };
    let (request, response) = (Message::new(request), Message::new(response));
    let [fast, plain] = plans.map(|plan| judge(&plan, &request, &response, usize::MAX));
    assert_eq!(fast, plain);
    true
}

pub(crate) fn policy(mode: &str, rules: &str) -> Policy {
    let profile = json!({"mode": mode, "rules": "main.conf"});
    let files = json!({"main.conf": rules, "words.data": "tea\n# A comment\n127.0.0.1\n"});
    serde_json::from_value(json!({"profiles": {"default": profile}, "files": files})).unwrap()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let (switches, groups) = RULES.split_once("\n\n").unwrap();
    let from_files =
        "SecRule ARGS \"@pmFromFile words.data\" \"id:1,deny\"\nIncludeOptional *.rules";
    let texts =
        (groups.split("\n\n").chain([from_files])).map(|group| format!("{switches}\n{group}"));
    let requests = requests();
    let seeds = |text: String| {
        [0, 3, 5].map(|index| joined(&[text.as_bytes(), &requests[index], RESPONSE]))
    };
    texts.flat_map(seeds).collect()
}
