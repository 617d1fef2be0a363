//! Configurations that an earlier release made. `tests/released/README.md` says what they hold.

use super::*;

#[test]
fn a_released_bundle_envelope_and_export_are_enforced() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../released/afc308d");
    for (file, compared) in [
        ("policy.bundle", 0),
        ("rollout.envelope", 1),
        ("waf.json", 0),
    ] {
        let configuration = std::fs::read(format!("{folder}/{file}")).unwrap();
        let builder = Proxy::builder(redan_modules::WAF).hold_headers();
        let proxy = builder.start(configuration).unwrap();
        for (word, expected) in [("first", 400), ("ruled", 418), ("second", 200)] {
            let request = Request::get(format!("/?q={word}")).route("/{*rest}");
            assert_eq!(status(&proxy, &request), expected, "{file}: {word}");
        }
        let newly_blocked = proxy.metric("redan_waf_compared_total.blocked_by.new");
        assert_eq!(newly_blocked, compared, "{file}");
    }
}
