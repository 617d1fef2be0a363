//! A request and a response under the Core Rule Set in `REDAN_CRS_DIR`, at paranoia 4. The screens
//! hide no match.

use std::env;
use std::sync::{Arc, LazyLock};

use redan_compiler::Folder;
use redan_engine::Plan;
use serde_json::json;

use crate::input::{Message, joined, sections};
use crate::samples::{RESPONSE, post, requests, values};
use crate::waf::{both_plans, judge};

pub const FOLDER: &str = "REDAN_CRS_DIR";

static PLANS: LazyLock<[Arc<Plan>; 2]> = LazyLock::new(|| {
    let folder = env::var_os(FOLDER).expect("this target needs REDAN_CRS_DIR");
    let profile = json!({
        "mode": "off",
        "rules": ["crs-setup.conf.example", "rules/*.conf"],
        "directives": ["SecRuleEngine DetectionOnly", "SecResponseBodyAccess On"],
        "paranoia_level": 4,
    });
    let policy = serde_json::from_value(json!({"profiles": {"default": profile}})).unwrap();
    both_plans(&policy, &mut Folder(folder.into())).expect("the rule set compiles")
});

pub fn check(input: &[u8]) -> bool {
    let [request, response] = sections(input).map(Message::new);
    let [fast, plain] = (PLANS.each_ref()).map(|plan| judge(plan, &request, &response, usize::MAX));
    assert_eq!(fast, plain);
    fast.is_some()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let form = |value: Vec<u8>| {
        let header = "content-type: application/x-www-form-urlencoded";
        post(header, &[b"v=", &value[..]].concat())
    };
    let requests = (values().into_iter().step_by(9).map(form)).chain(requests());
    Vec::from_iter(requests.map(|request| joined(&[&request, RESPONSE])))
}
