//! The published schemas. `REDAN_UPDATE_SCHEMAS=1` writes them anew.

use std::path::Path;

#[test]
fn the_published_schemas_are_the_filters_own() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../schemas");
    for (name, schema) in [
        ("waf", redan_compiler::schema()),
        ("cache", redan_cache_core::schema()),
    ] {
        let (path, text) = (
            folder.join(format!("{name}.schema.json")),
            format!("{schema:#}\n"),
        );
        if std::env::var_os("REDAN_UPDATE_SCHEMAS").is_some() {
            std::fs::write(&path, &text).unwrap();
        }
        let published = std::fs::read_to_string(&path).unwrap();
        assert!(
            published == text,
            "{name}: run this test with REDAN_UPDATE_SCHEMAS=1"
        );
    }
}
