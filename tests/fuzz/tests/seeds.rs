//! Runs each target on its seeds. A finding becomes a test beside the code that it broke.

use std::env;

use redan_fuzz::{TARGETS, Target, rule_set};

fn targets() -> impl Iterator<Item = &'static Target> {
    let has_rule_set = env::var_os(rule_set::FOLDER).is_some();
    (TARGETS.iter()).filter(move |target| has_rule_set || target.name != "rule_set")
}

#[test]
fn the_seeds_reach_the_code_that_their_target_is_for() {
    for target in targets() {
        let seeds = (target.seeds)();
        let reaching = seeds.iter().filter(|seed| (target.check)(seed)).count();
        // Half of the cache's seeds are misses on purpose.
        let due = if target.name == "cache_headers" {
            seeds.len() / 4
        } else {
            seeds.len()
        };
        assert!(
            reaching >= due.max(1),
            "{}: {reaching} of {}",
            target.name,
            seeds.len()
        );
    }
}
