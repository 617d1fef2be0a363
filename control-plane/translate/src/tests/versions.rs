//! Which resources change with which edits.

use redan_config::Config;

use super::gateway;
use crate::{Kind, Snapshot};

const FILE: &str = r#"[server]
listen_http = "127.0.0.1:8080"
xff_mode = "append"
[upstreams]
backend = "http://127.0.0.1:8000"
[waf_profile.api]
mode = "balanced"
[[route]]
path = "/api/{*rest}"
upstream = "backend"
waf_profile = "api"
[[route]]
path = "/{*rest}"
hosts = ["a.test"]
upstream = "backend"
"#;

fn snapshot(text: &str) -> Snapshot {
    gateway(Config::from_text(text).unwrap(), Default::default())
}

#[test]
fn an_edit_that_changes_no_site_leaves_the_sites_resource_as_it_is() {
    let root = tempfile::tempdir().unwrap();
    let mut packer = crate::Packer::default();
    let mut resource = |page: &str, rest: &str| {
        std::fs::write(root.path().join("index.html"), page).unwrap();
        let route = "[[route]]\npath = '/{*rest}'\nmode = 'static'";
        let server = "[server]\nlisten_http = '127.0.0.1:8080'";
        let text = format!("{server}\n{route}\nroot = {:?}\n{rest}", root.path());
        let config = Config::from_text(&text).unwrap();
        let snapshot = {
            let sites = packer.pack(&config);
            gateway(config, sites)
        };
        let mut filters = snapshot.resources(Kind::Filter);
        filters.find(|f| f.name == "redan.site").unwrap().clone()
    };
    let first = resource("one", "");
    let protected = resource("one", "waf_profile = 'a'\n[waf_profile.a]");
    assert!(std::sync::Arc::ptr_eq(&first, &protected));
    assert_ne!(resource("two", "").digest, first.digest);
    assert_eq!(resource("one", "").digest, first.digest);
}

#[test]
fn spellings_of_one_file_give_one_version() {
    let (head, routes) = FILE.split_once("[[route]]").unwrap();
    let (first, second) = routes.split_once("[[route]]").unwrap();
    for spelling in [
        FILE.replace('\n', "\r\n\r\n"),
        format!("\u{feff}{FILE}"),
        FILE.replace("balanced", "Balanced")
            .replace("append", "APPEND"),
        FILE.replace("[server]", "[Server]")
            .replace("path =", "Path ="),
        FILE.replace("http://", "HTTP://")
            .replace("a.test", "A.Test."),
        FILE.replace("http://127.0.0.1", ""),
        format!("{head}[[route]]{second}[[route]]{first}"),
    ] {
        assert_eq!(
            snapshot(&spelling).version(),
            snapshot(FILE).version(),
            "{spelling}"
        );
    }
}

#[test]
fn a_purge_changes_one_resource_and_the_caches_version() {
    let before = snapshot(&format!("{FILE}mode = 'static_cache'"));
    let after = crate::with_purges(&before, &Default::default());
    let all = |s: &Snapshot| {
        Kind::ALL
            .map(|kind| Vec::from_iter(s.resources(kind).cloned()))
            .concat()
    };
    let pairs = std::iter::zip(all(&before), all(&after));
    let changed = pairs.filter_map(|(a, b)| (a.digest != b.digest).then(|| b.name.clone()));
    assert_eq!(Vec::from_iter(changed), ["redan.cache"]);
    assert_ne!(before.policies.cache, after.policies.cache);
}

#[test]
fn an_edit_changes_only_the_types_that_it_must() {
    let digests = |snapshot: &Snapshot, kind| -> Vec<_> {
        snapshot.resources(kind).map(|r| r.digest).collect()
    };
    let before = snapshot(FILE);
    for (from, to, expected) in [
        ("balanced", "aggressive", &[Kind::Filter][..]),
        (":8000", ":8001", &[Kind::Endpoints]),
        ("append", "drop", &[Kind::Routes]),
        ("waf_profile = \"api\"", "", &[Kind::Filter, Kind::Routes]),
    ] {
        let after = snapshot(&FILE.replace(from, to));
        let mut changed = Kind::ALL.to_vec();
        changed.retain(|kind| digests(&before, *kind) != digests(&after, *kind));
        assert_eq!(changed, expected, "{from} to {to}");
    }
}

#[test]
fn equal_files_give_equal_resources_so_a_reload_keeps_budgets_and_keys() {
    let route = |n| {
        format!(
        "[[route]]\npath = '/{n}'\nupstream = 'backend'\nrate_limit_rps = {n}\nauth_profile = 'p{n}'
        [auth_profile.p{n}]\nissuer = 'i'\naudience = 'a'\njwks_url = 'http://127.0.0.1:{n}/'
        require_claims = {{ a = 1, b = 2 }}\nclaim_headers = {{ a = 'a', b = 'b' }}\n"
    )
    };
    let text: String = (1..9).map(route).collect();
    let version = || snapshot(&format!("{FILE}{text}")).version();
    assert_eq!(version(), version());
}
