//! A request, under the built-in WAF and under rules that read every variable. It ends in a verdict
//! and an audit record of one line, and whether it is refused does not depend on how it was cut.

use std::sync::{Arc, LazyLock};

use redan_engine::Plan;

use crate::input::Message;
use crate::samples::{RESPONSE, RULES, requests};
use crate::seclang::policy;
use crate::waf::{Verdict, judge};

static PLANS: LazyLock<[Arc<Plan>; 2]> = LazyLock::new(|| {
    let built_in = br#"{"hold_headers": true, "profiles": {"default":
        {"mode": "aggressive", "entropy_check": true, "deny_patterns": ["forbidden"]}}}"#;
    // Phase 2 runs for each message of a stream, so a stored count would depend on the cuts.
    // And a stream with a bad head is refused before its first message could have it allowed.
    let rules = RULES.replace("|IP:n", "").replace("allow:request", "pass");
    let rules = redan_compiler::compile(&policy("off", &rules)).unwrap();
    [&built_in[..], &rules.bundle].map(|policy| redan_compiler::load(policy).unwrap().plan.into())
});

pub fn check(input: &[u8]) -> bool {
    let [request, response] = [input, RESPONSE].map(Message::new);
    PLANS.iter().all(|plan| {
        let [whole, cut] =
            [usize::MAX, 1 + input.len() % 13].map(|piece| judge(plan, &request, &response, piece));
        let is_refused = |verdict: &Option<Verdict>| Some(verdict.as_ref()?.refused.is_some());
        // Rules may let a broken stream pass. It is then read as text, from the chunk with the fault.
        let passed_broken = [&whole, &cut].into_iter().flatten().any(|verdict| {
            let mut details = verdict.findings.iter().map(|finding| &finding.detail);
            verdict.refused.is_none() && details.any(|detail| detail == "not a gRPC frame")
        });
        assert!(
            passed_broken || is_refused(&whole) == is_refused(&cut),
            "{whole:?} {cut:?}"
        );
        whole.is_some()
    })
}

pub fn seeds() -> Vec<Vec<u8>> {
    requests()
}
