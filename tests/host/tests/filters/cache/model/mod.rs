//! Random interleavings of clients, an origin, purges and time, held against what each client may
//! get. The model knows what the origin said and when; it knows nothing of how the cache works.

mod client;
mod origin;
mod world;

use std::collections::BTreeMap;

use self::world::World;
use super::*;

const WORKERS: usize = 3;
const STEPS: usize = 1500;
const COLLAPSE_TIMEOUT_SECS: u64 = 2;
const DEFAULT_TTL_SECS: u64 = 5;
const UNREACHABLE_SECS: u64 = 4;

/// How often each thing happened, to show that the runs reach what they are meant to check.
type Tally = BTreeMap<&'static str, u64>;

/// `REDAN_MODEL_RUNS` asks for a longer search.
fn explore(refresh: Refresh) {
    let runs = std::env::var("REDAN_MODEL_RUNS").map_or(3, |runs| runs.parse().unwrap());
    let mut tally = Tally::new();
    for seed in 0..runs {
        let builder = builder().workers(WORKERS);
        let proxy = builder.start("").unwrap();
        let mut world = World::new(&proxy, refresh, seed, &mut tally);
        for _ in 0..STEPS {
            world.step();
        }
        world.finish();
    }
    println!("{tally:#?}");
    for event in [
        "hit",
        "range from the store",
        "wait",
        "collapsed",
        "revalidation",
        "stale while revalidating",
        "stale on error",
        "personal answer",
        "purged fetch in flight",
        "disconnect",
        "eviction",
    ] {
        let count = tally.get(event).copied().unwrap_or(0);
        assert!(count >= runs, "{event}: only {count} in {runs} runs");
    }
    for event in ["call", "anonymous call"] {
        assert_eq!(
            tally.contains_key(event),
            refresh == Refresh::ByCall,
            "{event}"
        );
    }
}

#[test]
fn no_interleaving_gives_a_client_wrong_bytes_with_refreshes_in_line() {
    explore(Refresh::InLine);
}

#[test]
fn no_interleaving_gives_a_client_wrong_bytes_with_refreshes_by_call() {
    explore(Refresh::ByCall);
}
