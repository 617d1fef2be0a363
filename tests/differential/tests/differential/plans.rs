//! Folding and screening change no result.

use std::collections::BTreeSet;

use redan_differential::{Crs, Message, Redan, Settings};
use redan_engine::Finding;

use crate::case::{Case, Generator};
use crate::{case_count, need};

/// Those of both versions. One that a version lacks must be unset in both plans.
const SCORES: &str = "anomaly_score inbound_anomaly_score outbound_anomaly_score \
    blocking_inbound_anomaly_score detection_inbound_anomaly_score blocking_anomaly_score \
    blocking_outbound_anomaly_score detection_outbound_anomaly_score detection_anomaly_score \
    sql_injection_score xss_score rce_score lfi_score rfi_score php_injection_score \
    http_violation_score session_fixation_score";
const SCORES_BY_LEVEL: [&str; 3] = [
    "anomaly_score_pl",
    "inbound_anomaly_score_pl",
    "outbound_anomaly_score_pl",
];

#[derive(Debug, PartialEq)]
struct Outcome {
    refused: Option<u16>,
    findings: Vec<Finding>,
    scores: Vec<(String, String)>,
}

fn outcome(redan: &Redan, message: &Message) -> Outcome {
    let (refused, exchange) = redan.run(message);
    let by_level = (1..=4).flat_map(|level| SCORES_BY_LEVEL.map(|stem| format!("{stem}{level}")));
    let names = SCORES.split(' ').map(str::to_owned).chain(by_level);
    let read = |name: String| {
        let value = exchange.variable(&name)?;
        Some((name, value.escape_ascii().to_string()))
    };
    Outcome {
        refused,
        findings: exchange.findings().to_vec(),
        scores: names.filter_map(read).collect(),
    }
}

fn plans_agree(crs: &Crs) {
    let settings: Vec<_> = (1..=4)
        .flat_map(|level| [Settings::blocking(level), Settings::detecting(level)])
        .collect();
    let optimised = Redan::optimised(crs, &settings).unwrap();
    let plain = Redan::plain(crs, &settings).unwrap();
    let generator = Generator::new(crs);

    let mut matched = BTreeSet::new();
    let mut statuses = BTreeSet::new();
    let mut has_scored = false;
    // The profiles take turns, since they share what one of them has warmed.
    let profiles = settings.iter().zip(optimised.iter().zip(&plain)).cycle();
    for (seed, (settings, (optimised, plain))) in (0..case_count(800)).zip(profiles) {
        let both = |case: &Case| [optimised, plain].map(|plan| outcome(plan, &case.message()));
        let case = generator.case(seed);
        let [got, expected] = both(&case);
        if got != expected {
            let small = case.shrink(|case| matches!(both(case), [a, b] if a != b));
            let [got, expected] = both(&small);
            panic!("{settings:?}, {small}\noptimised: {got:#?}\nplain: {expected:#?}");
        }
        has_scored |= got.scores.iter().any(|(_, score)| score != "0");
        statuses.insert(got.refused);
        matched.extend(got.findings.into_iter().map(|finding| finding.rule));
    }
    assert!(has_scored && statuses.contains(&None) && statuses.contains(&Some(403)));
    assert!(matched.len() > 100, "only {} rules matched", matched.len());
}

#[test]
fn the_optimised_plan_equals_the_plain_one_on_crs_4() {
    if let Some(crs) = need(Crs::from_environment()) {
        plans_agree(&crs);
    }
}

#[test]
fn the_optimised_plan_equals_the_plain_one_on_crs_3() {
    if let Some(crs) = need(Crs::debian()) {
        plans_agree(&crs);
    }
}
