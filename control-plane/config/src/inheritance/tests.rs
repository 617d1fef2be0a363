use std::fmt::Write;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::protection::Key;
use crate::{Config, Route};

const SERVER: &str = "[server]\nlisten_http = '127.0.0.1:80'\n";
const HOSTS: [&[&str]; 5] = [
    &["*"],
    &["*.test"],
    &["a.test"],
    &["b.test"],
    &["a.test", "b.test"],
];
const WAF: [&str; 5] = [
    "",
    "waf_profile = 'p'",
    "waf_profile = 'q'",
    "waf_profile = 'p'\nwaf_shadow = true",
    "waf_profile = false",
];
const DENY: [&str; 4] = ["", "", "deny = ['192.0.2.1']", "deny = false"];

fn pattern() -> impl Strategy<Value = String> {
    let segments = prop::collection::vec(prop::sample::select(&["/a", "/b", "/{x}"][..]), 0..3);
    (segments, any::<bool>()).prop_map(|(segments, has_rest)| match has_rest {
        true => segments.concat() + "/{*rest}",
        false => segments.concat() + "/",
    })
}

/// The routes that match a request, in the order of the manual's "Matching".
fn matching<'a>(routes: &'a [Route], host: &str, path: &[Segment]) -> Vec<&'a Route> {
    let host = host.parse().unwrap();
    let ranked = routes.iter().filter_map(|route| {
        let covering = route.hosts.iter().filter(|own| own.covers(&host));
        let rank = covering.map(HostPattern::rank).min()?;
        common(route.path.segments(), path).map(|_| ((rank, &route.path), route))
    });
    BTreeMap::from_iter(ranked).into_values().collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn each_request_gets_each_key_from_the_first_matching_route_that_sets_it(
        written in prop::collection::vec((0..HOSTS.len(), pattern(), 0..WAF.len(), 0..DENY.len()), 1..9)
    ) {
        let mut text = "[upstreams]\napp = ':9'\n[waf_profile.p]\n[waf_profile.q]\n".to_owned();
        let mut claimed = BTreeSet::new();
        for (hosts, path, waf, deny) in &written {
            let hosts = HOSTS[*hosts];
            if hosts.iter().all(|host| claimed.insert((*host, path))) {
                let keys = [WAF[*waf], DENY[*deny], "upstream = 'app'"].join("\n");
                writeln!(text, "[[route]]\nhosts = {hosts:?}\npath = '{path}'\n{keys}").unwrap();
            }
        }
        let file = crate::parse(&text).unwrap();
        let as_written = crate::route::written(&file).unwrap();
        let (routes, _) = crate::route::validate(&file).unwrap();
        let names = BTreeSet::from_iter(routes.iter().map(|route| &route.name));
        prop_assert_eq!(names.len(), routes.len());

        let step = |at: usize| Segment::Literal(["a", "b", "c"][at % 3].to_owned());
        let paths = (0..4).flat_map(|length| {
            (0..3_usize.pow(length)).map(move |n| Vec::from_iter((0..length).map(|at| step(n / 3_usize.pow(at)))))
        });
        for path in paths {
            for host in ["a.test", "b.test", "c.test", "other"] {
                let candidates = matching(&as_written, host, &path);
                let taken = matching(&routes, host, &path).first().copied();
                prop_assert_eq!(taken.map(|r| r.index), candidates.first().map(|r| r.index), "{}", text);
                for key in Key::ALL {
                    let first = candidates.iter().find_map(|r| key.written(&file.route[r.index]));
                    let got = taken.and_then(|route| route.sources.value(&file, key));
                    prop_assert_eq!(got, first.flatten(), "{} {:?} {:?}\n{}", host, path, key, text);
                }
            }
        }
    }
}

fn refusal(routes: &str) -> String {
    let text = format!("[upstreams]\napp = ':9'\n[waf_profile.p]\n{routes}{SERVER}");
    Config::from_text(&text).err().unwrap().to_string()
}

#[test]
fn a_fault_in_an_inherited_value_is_shown_where_it_is_written() {
    let route = |path, keys| format!("[[route]]\npath = '{path}'\nupstream = 'app'\n{keys}\n");
    for (keys, cause) in [
        ("waf_profile = 'none'", "unknown waf_profile"),
        ("waf_profile = true", "leave the key out to inherit"),
        ("auth_profile = 'none'", "unknown auth_profile"),
        ("allow = ['nowhere']", "nowhere"),
        ("allow = '10.0.0.0/8'", "expected a sequence"),
        ("waf_shadow = true", "needs a `waf_profile`"),
    ] {
        let error = refusal(&(route("/a", "") + &route("/{*rest}", keys)));
        assert!(error.contains(":11:") && error.contains(cause), "{error}");
    }
}

#[test]
fn routes_that_overlap_in_every_way_are_divided_only_where_protection_differs() {
    let route = |at| {
        let path = String::from_iter((0..20).map(|n| if n == at { "/a" } else { "/{x}" }));
        format!("[[route]]\npath = '{path}'\nupstream = 'app'\n")
    };
    let routes = String::from_iter((0..20).map(route));
    let text = format!("[upstreams]\napp = ':9'\n{routes}{SERVER}");
    assert_eq!(Config::from_text(&text).unwrap().routes.len(), 20);
}
