//! The published schemas, and the reference. `REDAN_UPDATE_SCHEMAS=1` writes them anew.

mod reference;

use std::path::Path;
use std::process::Command;

use crate::REDAN;

fn exported(document: &str) -> String {
    let output = Command::new(REDAN)
        .args(["export", "schema", document])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_published_schemas_and_the_reference_are_the_programs_own() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let config = exported("config");
    for (name, text) in [
        (
            "docs/reference.md",
            reference::page(&serde_json::from_str(&config).unwrap()),
        ),
        ("envoy/schemas/redan.schema.json", config),
        ("envoy/schemas/waf.schema.json", exported("waf")),
        ("envoy/schemas/cache.schema.json", exported("cache")),
    ] {
        if std::env::var_os("REDAN_UPDATE_SCHEMAS").is_some() {
            std::fs::write(root.join(name), &text).unwrap();
        }
        let published = std::fs::read_to_string(root.join(name)).unwrap();
        assert!(
            published == text,
            "{name}: run this test with REDAN_UPDATE_SCHEMAS=1"
        );
    }
}
