//! `redan tune --write`: adds the proposals to the configuration, and leaves the rest of it as it is.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, anyhow};
use redan_compiler::Exclusion;
use redan_config::text::{counted, printable};
use redan_config::{Config, Inputs, Role, RuleCompiler};
use redan_http::str_without_bom;
use serde::Deserialize;
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, Value};

use super::Proposal;

#[derive(Default, Deserialize)]
struct Known {
    waf_profile: BTreeMap<String, KnownProfile>,
}

#[derive(Deserialize)]
struct KnownProfile {
    #[serde(default)]
    exclusions: Vec<Exclusion>,
}

impl Known {
    fn has(&self, proposal: &Proposal) -> bool {
        let profile = self.waf_profile.get(&proposal.profile);
        profile.is_some_and(|own| own.exclusions.contains(&proposal.exclusion))
    }
}

/// A running instance sees the old file or the new one, and only one that is valid.
/// Returns how many were not there yet.
pub fn write(path: &Path, proposals: &[Proposal]) -> anyhow::Result<usize> {
    let cannot = || format!("cannot change {}", path.display());
    let old = fs::read_to_string(path).with_context(cannot)?;
    let known: Known = toml::from_str(str_without_bom(&old)).unwrap_or_default();
    let new = Vec::from_iter(proposals.iter().filter(|own| !known.has(own)));
    if new.is_empty() {
        return Ok(0);
    }
    let text = edited(&old, &new)?;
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
    replace().with_context(cannot).map(|()| new.len())
}

fn edited(text: &str, proposals: &[&Proposal]) -> anyhow::Result<String> {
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
    let mut comment = "
"
    .to_owned();
    if let Some(most) = proposal.evidence.iter().max_by_key(|own| own.requests) {
        let (requests, example) = (counted(most.requests, "request"), printable(&most.request));
        comment += &format!(
            "# From `redan tune`, for {requests}, such as {example}
"
        );
    }
    for warning in &proposal.warnings {
        comment += &format!(
            "# Warning: {}.
",
            printable(warning)
        );
    }
    table.decor_mut().set_prefix(comment);
    table
}
