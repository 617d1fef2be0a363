//! `redan tune --write`: adds the proposals to the configuration, and leaves the rest of it as it is.

use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, anyhow};
use redan_config::text::counted;
use redan_config::{Config, Inputs, Role, RuleCompiler};
use redan_http::str_without_bom;
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, Value};

use super::Proposal;

/// A running instance sees the old file or the new one, and only one that is valid.
pub fn write(path: &Path, proposals: &[Proposal]) -> anyhow::Result<()> {
    let cannot = || format!("cannot change {}", path.display());
    let text = edited(&fs::read_to_string(path).with_context(cannot)?, proposals)?;
    let beside = |path: &Path| -> std::io::Result<_> {
        let mut file = tempfile::NamedTempFile::new_in(path.with_file_name("."))?;
        file.write_all(text.as_bytes())?;
        Ok(file)
    };
    // The files that it names are relative to a link, and not to where that leads.
    let draft = beside(path).with_context(cannot)?;
    let (mut inputs, mut compiler) = (Inputs::default(), RuleCompiler::default());
    Config::load_for(Role::Inspect, draft.path(), &mut inputs, &mut compiler)
        .context("nothing was written, as the file would not be valid with the exclusions")?;
    let replace = || -> std::io::Result<()> {
        use std::os::unix::fs::{MetadataExt, fchown};
        let real = path.canonicalize()?;
        let (file, old) = (beside(&real)?, real.metadata()?);
        fchown(file.as_file(), Some(old.uid()), Some(old.gid()))?;
        file.as_file().set_permissions(old.permissions())?;
        file.as_file().sync_all()?;
        Ok(file.persist(real).map(drop)?)
    };
    replace().with_context(cannot)
}

fn edited(text: &str, proposals: &[Proposal]) -> anyhow::Result<String> {
    let content = str_without_bom(text);
    let mut document: DocumentMut = content.parse()?;
    for proposal in proposals {
        let missing = || anyhow!("the file has no [waf_profile.{}]", proposal.profile);
        let profiles = document
            .get_mut("waf_profile")
            .and_then(Item::as_table_like_mut);
        let profile = profiles.and_then(|all| all.get_mut(&proposal.profile));
        let profile = profile.ok_or_else(missing)?;
        let empty = match profile.is_table() {
            true => Item::ArrayOfTables(ArrayOfTables::new()),
            false => Item::Value(Value::Array(Default::default())),
        };
        let profile = profile.as_table_like_mut().ok_or_else(missing)?;
        match profile.entry("exclusions").or_insert(empty) {
            Item::ArrayOfTables(list) => list.push(table(proposal)),
            Item::Value(Value::Array(list)) => list.push(table(proposal).into_inline_table()),
            _ => return Err(missing()),
        }
    }
    let (bom, mut new) = (&text[..text.len() - content.len()], document.to_string());
    if content.contains("\r\n") {
        new = new.replace("\r\n", "\n").replace('\n', "\r\n");
    }
    Ok(format!("{bom}{new}"))
}

fn table(proposal: &Proposal) -> Table {
    let (mut table, exclusion) = (Table::new(), &proposal.exclusion);
    for (key, values) in [
        ("rule", &exclusion.rule),
        ("field", &exclusion.field),
        ("path", &exclusion.path),
    ] {
        match values.as_slice() {
            [] => {}
            [only] => table[key] = toml_edit::value(only),
            several => table[key] = toml_edit::value(Value::from_iter(several)),
        }
    }
    let most = proposal.evidence.iter().map(|own| own.requests).max();
    let requests = counted(most.unwrap_or_default(), "request");
    table
        .decor_mut()
        .set_prefix(format!("\n# From `redan tune`, for {requests}.\n"));
    table
}
