//! Redan matches the rules that libmodsecurity does, or `explanations.rs` says why not.

use std::collections::{BTreeMap, BTreeSet};

use redan_differential::{Crs, Engine, Library, ModSecurity, Redan, Settings};

use crate::case::{Case, Generator};
use crate::explanations::{Difference, Evidence, Side, corrected, is_total, rule_texts};
use crate::{case_count, need};

const SETTINGS: Settings = Settings::detecting(4);

struct Engines {
    redan: Redan,
    peer: ModSecurity,
    texts: BTreeMap<String, String>,
}

struct Comparison {
    agreed: BTreeSet<String>,
    differences: Vec<Difference>,
}

impl Engines {
    fn compare(&self, case: &Case) -> Comparison {
        let message = case.message();
        let [ours, theirs] = [self.redan.judge(&message), self.peer.judge(&message)];
        assert_eq!((ours.refused, theirs.refused), (None, None), "{case}");
        let difference = |rule: &String| Difference {
            rule: rule.clone(),
            only: match ours.rules.contains(rule) {
                true => Side::Redan,
                false => Side::ModSecurity,
            },
        };
        Comparison {
            agreed: &ours.rules & &theirs.rules,
            differences: (&ours.rules ^ &theirs.rules)
                .iter()
                .map(difference)
                .collect(),
        }
    }

    fn explain(&self, case: &Case, one: &Difference, all: &[Difference]) -> Option<&'static str> {
        let text = |difference: &Difference| self.texts.get(&difference.rule).map_or("", |t| t);
        let evidence = Evidence {
            case,
            only: one.only,
            rule: text(one),
            score_differs: (all.iter())
                .any(|other| other.only == one.only && !is_total(text(other))),
            persists: &|other| self.compare(other).differences.contains(one),
        };
        evidence.explanation()
    }

    fn report(&self, difference: &Difference, case: Case) -> String {
        let small = case.shrink(|case| {
            let all = self.compare(case).differences;
            all.contains(difference) && self.explain(case, difference, &all).is_none()
        });
        format!("{} only in {:?}, {small}", difference.rule, difference.only)
    }
}

fn engines_agree(crs: &Crs) {
    let Some(library) = need(Library::get()) else {
        return;
    };
    let peer_crs = crs.edited(corrected).unwrap();
    let engines = Engines {
        redan: Redan::new(crs, SETTINGS).unwrap(),
        peer: library.load(&peer_crs.seclang(SETTINGS)).unwrap(),
        texts: rule_texts(crs),
    };
    let generator = Generator::new(crs);

    let count = case_count(800);
    let mut agreed = BTreeSet::new();
    let mut differing = 0;
    let mut explained = BTreeMap::<_, u64>::new();
    let mut unexplained = BTreeMap::new();
    for case in (0..count).map(|seed| generator.case(seed)) {
        let comparison = engines.compare(&case);
        agreed.extend(comparison.agreed);
        differing += u64::from(!comparison.differences.is_empty());
        for difference in &comparison.differences {
            match engines.explain(&case, difference, &comparison.differences) {
                Some(reason) => *explained.entry(reason).or_default() += 1,
                None => {
                    _ = unexplained
                        .entry(difference.clone())
                        .or_insert(case.clone())
                }
            }
        }
    }
    let rules = agreed.len();
    println!("{differing} of {count} cases differ; both matched {rules} rules. {explained:#?}");

    let reports: Vec<_> = (unexplained.into_iter().take(20))
        .map(|(difference, case)| engines.report(&difference, case))
        .collect();
    assert!(reports.is_empty(), "unexplained:\n{}", reports.join("\n"));
    assert!(rules > 100, "only {rules} rules matched");
    assert!(differing < count / 10, "the explanations cover too much");
}

#[test]
fn redan_matches_what_libmodsecurity_does_on_crs_4() {
    if let Some(crs) = need(Crs::from_environment()) {
        engines_agree(&crs);
    }
}

#[test]
fn redan_matches_what_libmodsecurity_does_on_crs_3() {
    if let Some(crs) = need(Crs::debian()) {
        engines_agree(&crs);
    }
}
