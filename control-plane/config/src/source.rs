//! The file's text: parsing it, and finding a value's place in it.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use redan_compiler::Step;
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::diagnostic::{Diagnostic, Fault};
use crate::toml_reader::Node;
use crate::{Inputs, schema};

pub struct SourceFile {
    path: PathBuf,
    text: String,
}

impl SourceFile {
    pub fn new(path: &Path, text: &str) -> Self {
        Self {
            path: path.to_owned(),
            text: text.to_owned(),
        }
    }

    pub fn read(path: &Path, inputs: &mut Inputs) -> Result<Self, Diagnostic> {
        let text = inputs.read(path).map_err(|error| {
            Diagnostic::new(path, format!("cannot read the file: {error}"), None)
        })?;
        Ok(Self::new(path, &text))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What relative paths are relative to. Links are not resolved, because a ConfigMap's files
    /// must be reached through the link that Kubernetes swaps.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// Parses the text. Keys and keywords may be in any letter case.
    pub fn parse(&self) -> Result<schema::File, Diagnostic> {
        let fault = |message, help, span| {
            Diagnostic::new(&self.path, message, help).pointing_at(&self.text, span)
        };
        let table = DeTable::parse(&self.text)
            .map_err(|error| fault(error.message().to_owned(), None, error.span()))?;
        let root = Node(Spanned::new(
            table.span(),
            DeValue::Table(table.into_inner()),
        ));
        schema::File::deserialize(root)
            .map_err(|error| fault(error.message, error.help, error.span))
    }

    pub fn locate(&self, fault: Fault) -> Diagnostic {
        self.locate_in(self.tree().as_ref(), fault)
    }

    /// Parses the text once for them all, since a file may have a warning for each route.
    pub fn locate_all(&self, faults: Vec<Fault>) -> Vec<Diagnostic> {
        let tree = LazyCell::new(|| self.tree());
        let locate = |fault: Fault| self.locate_in(LazyCell::force(&tree).as_ref(), fault);
        // The parts of one route raise the same ones.
        let mut seen = BTreeSet::new();
        let distinct = (faults.into_iter()).filter(|fault| seen.insert(format!("{fault:?}")));
        distinct.map(locate).collect()
    }

    fn tree(&self) -> Option<DeValue<'_>> {
        Some(DeValue::Table(
            DeTable::parse(&self.text).ok()?.into_inner(),
        ))
    }

    fn locate_in(&self, tree: Option<&DeValue<'_>>, fault: Fault) -> Diagnostic {
        let mut span = tree.and_then(|root| span_of(root, &fault.path));
        if let Some(location) = &fault.source {
            let file = self.folder().join(&location.file);
            if !fault.path.contains(&Step::from("directives")) || file.is_file() {
                return Diagnostic::new(&file, fault.message, fault.help)
                    .pointing_into_rules(location);
            }
            // The line is among `directives` in this file, where TOML's escapes may disguise it.
            span = span.map(|list| {
                let found = self.text[list.clone()].find(&location.text);
                let start = found.map(|line| list.start + line + location.marked.start);
                start.map_or(list, |start| start..start + location.marked.len())
            });
        }
        Diagnostic::new(&self.path, fault.message, fault.help).pointing_at(&self.text, span)
    }
}

/// The span of the deepest value on the path that the user wrote.
fn span_of(root: &DeValue<'_>, path: &[Step]) -> Option<Range<usize>> {
    let (mut value, mut span) = (root, None);
    for step in path {
        let child = match (value, step) {
            (DeValue::Table(table), Step::Key(key)) => child(table, key),
            (DeValue::Array(items), Step::Index(index)) => items.get(*index),
            _ => None,
        };
        let Some(child) = child else { break };
        (value, span) = (child.get_ref(), Some(child.span()));
    }
    span
}

fn child<'t, 'i>(table: &'t DeTable<'i>, key: &str) -> Option<&'t Spanned<DeValue<'i>>> {
    let same_in_any_case = || {
        table
            .iter()
            .find(|(name, _)| name.get_ref().eq_ignore_ascii_case(key))
    };
    table.get(key).or_else(|| Some(same_in_any_case()?.1))
}
