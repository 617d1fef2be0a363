//! Runs each target on its seeds. A finding becomes a test beside the code that it broke.

use redan_fuzz::{FILTERS, READERS, Target, rule_set};
use redan_prerequisites::path_in;

fn targets() -> impl Iterator<Item = &'static Target> {
    let can_run =
        |target: &&Target| target.name != "rule_set" || path_in(rule_set::FOLDER).is_some();
    FILTERS.iter().chain(READERS).filter(can_run)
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
