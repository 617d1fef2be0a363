//! What stays in memory, under pressure and across reloads.

use redan_harness::{Client, Version, get};

use super::*;
use crate::run;

const BUDGET_MB: usize = 8;
const SIZE: usize = 64 << 10;

#[tokio::test]
async fn a_hot_response_outlasts_ten_budgets_of_others_and_every_reload() {
    let origin = origin(|_| answer(&[FRESH], vec![b'a'; SIZE])).await;
    let config = profiled(&origin) + &format!("[cache]\nmax_memory_mb = {BUDGET_MB}\n");
    let redan = run(&config).await;
    let mut client = Client::connect(redan.http, Version::Http1).await;
    for number in 0..10 * (BUDGET_MB << 20) / SIZE {
        if number % 10 == 0 {
            client.get("/hot").await;
        }
        client.get(&format!("/once/{number}")).await;
    }
    let stored = redan.metric("redan_cache_shared_bytes").await as usize;
    assert!((SIZE..=BUDGET_MB << 20).contains(&stored), "{stored} bytes");
    assert!(redan.metric("redan_cache_evictions_total").await > 1000);

    let with_waf = config.replace("cache_profile = ", "waf_profile = 'w'\ncache_profile = ");
    let with_waf = with_waf + "[waf_profile.w]\n";
    let new_rule = with_waf.clone() + "deny_patterns = ['forbidden']\n";
    let new_route =
        new_rule.clone() + "[[route]]\npath = '/other'\nupstream = 'app'\nmode = 'static_cache'\n";
    for changed in [with_waf, new_rule, new_route] {
        redan.reload(&changed).await;
        for _ in 0..BOTH_WORKERS {
            assert!(is_hit(&get(redan.http, "/hot").await), "{changed}");
        }
    }
    assert_eq!(fetches(&origin, "/hot").len(), 1);
}
