//! Configurations that an earlier release made. `tests/released/README.md` says what they hold.

use super::*;

#[test]
fn a_compressed_policy_of_format_1_is_enforced_and_others_are_refused() {
    use std::io::Write;

    let stored = |format: u8| {
        let header = [&b"REDANZIP"[..], &[format, 0, 0, 0]].concat();
        let mut writer = brotli::CompressorWriter::new(header, 4096, 5, 24);
        let policy = br#"{"profiles": {"default": {"deny_patterns": ["first"]}}}"#;
        writer.write_all(policy).unwrap();
        writer.into_inner()
    };
    let start = |bytes: &[u8]| Proxy::builder(redan_modules::WAF).start(bytes);
    let whole = stored(1);
    assert_eq!(
        status(&start(&whole).unwrap(), &Request::get("/?q=first")),
        400
    );
    assert!(start(&stored(2)).is_err() && start(&whole[..whole.len() - 4]).is_err());
}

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
