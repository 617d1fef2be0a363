//! Collections that outlive a request.

use std::time::Duration;

use super::{Rules, get};

const LIMITER: &str = "SecAction id:1,phase:1,nolog,initcol:ip=%{REMOTE_ADDR}
    SecRule IP:tries \"@ge 2\" id:2,phase:1,deny,status:429
    SecAction id:3,phase:1,nolog,expirevar:ip.tries=60,setvar:ip.Tries=+1";

#[test]
fn a_counter_is_per_client_and_expires() {
    let mut rules = Rules::new(LIMITER);
    assert_eq!(
        [(); 3].map(|()| rules.verdict(&get("/"))),
        ["", "", "2 -> 429"]
    );
    rules.hosts(|host| host.client.set_ip([127, 0, 0, 2].into()));
    assert_eq!(rules.verdict(&get("/")), "");
    rules.hosts(|host| host.client.set_ip([127, 0, 0, 1].into()));
    rules.hosts(|host| host.now += Duration::from_secs(59));
    assert_eq!(rules.verdict(&get("/")), "2 -> 429");
    rules.hosts(|host| host.now += Duration::from_secs(1));
    assert_eq!(rules.verdict(&get("/")), "");
}

#[test]
fn a_record_cannot_grow_without_bound() {
    let rules =
        Rules::new("SecAction id:1,nolog,initcol:global=g,setvar:global.%{ARGS.k}=%{ARGS.v}");
    for number in 0..50 {
        rules.run(&get(&format!("/?k=k{number}&v={}", "x".repeat(5000))));
    }
    let store = rules.0[0].1.store.values();
    assert!(matches!(store.iter().map(Vec::len).sum(), 1000..=4096));
}

#[test]
fn an_expiry_outlasts_the_timeout_of_its_collection() {
    for ban in [
        "setvar:ip.banned=1,expirevar:ip.banned=86400",
        "expirevar:ip.banned=86400\nSecRule ARGS bad id:4,phase:1,nolog,setvar:ip.banned=1",
        "setvar:ip.banned=1,setvar:ip.TIMEOUT=86400",
    ] {
        let mut rules = Rules::new(&format!(
            "SecCollectionTimeout 3
            SecAction id:1,phase:1,nolog,initcol:ip=%{{REMOTE_ADDR}}
            SecRule IP:banned \"@eq 1\" id:2,phase:1,deny
            SecRule ARGS bad id:3,phase:1,nolog,{ban}"
        ));
        rules.run(&get("/?a=bad"));
        for (seconds, expected) in [(86_399, "2 -> 403"), (1, "")] {
            rules.hosts(|host| host.now += Duration::from_secs(seconds));
            assert_eq!(rules.verdict(&get("/")), expected, "{ban}");
        }
    }
}

#[test]
fn a_variable_without_an_expiry_goes_with_the_timeout() {
    let mut rules = Rules::new(
        "SecCollectionTimeout 3
        SecAction id:1,phase:1,nolog,initcol:ip=a,setvar:ip.n=+1,setvar:ip.b=1,expirevar:ip.b=99,setvar:tx.a=%{ip.n}",
    );
    for (seconds, count) in [(0, "1"), (2, "2"), (3, "1")] {
        rules.hosts(|host| host.now += Duration::from_secs(seconds));
        assert_eq!(rules.variable(&get("/"), "a"), count);
    }
}
