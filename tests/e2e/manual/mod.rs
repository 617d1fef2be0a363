//! The examples in the manual.

mod configurations;
mod links;
mod pages;
mod samples;
mod scripts;

use serde_json::Value;

use pages::{Block, blocks};

/// Reports every block that fails, and not only the first.
#[track_caller]
fn expect_each(language: &str, mut check: impl FnMut(&Block) -> Result<(), String>) {
    let fault = |block: &Block| Some(format!("{}: {}", block.place, check(block).err()?));
    let faults: Vec<_> = blocks(language).iter().filter_map(fault).collect();
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

#[test]
fn every_block_is_in_a_language_that_is_checked() {
    for block in pages::pages().iter().flat_map(|page| &page.blocks) {
        let known = ["json", "sh", "text", "toml", "yaml"];
        assert!(
            known.contains(&&*block.language),
            "{}: `{}`",
            block.place,
            block.language
        );
    }
}

#[test]
fn json_parses_and_the_filters_accept_theirs() {
    expect_each("json", |block| {
        let json: Value = serde_json::from_str(&block.text).map_err(|error| error.to_string())?;
        let bytes = block.text.as_bytes();
        let is_for_the_cache = block.page == "docs/look-up/filter-json.md"
            && ["max_memory_mb", "purges"]
                .iter()
                .any(|key| json.get(key).is_some());
        if is_for_the_cache {
            redan_cache_core::Config::from_json(bytes).map_err(|error| error.to_string())?;
        } else if ["profiles", "select", "routes"]
            .iter()
            .any(|key| json.get(key).is_some())
        {
            redan_compiler::load(bytes).map_err(|problem| format!("{problem:?}"))?;
        }
        Ok(())
    });
}

#[test]
fn yaml_parses() {
    expect_each("yaml", |block| {
        let documents = serde_saphyr::from_multiple::<serde_json::Map<_, _>>(&block.text);
        documents.map(drop).map_err(|error| error.to_string())
    });
}
