//! `[nodes.NAME]`: the groups into which other people's Envoys fall.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::diagnostic::{Fault, at};
use crate::ports::{Identity, IdentityPattern};
use crate::schema;

/// A group's name. A file without groups has one, which has no name and takes every node.
pub type Group = Option<String>;

/// Which identities belong to which group of `[nodes]`.
#[derive(Clone, Default)]
pub struct Membership {
    /// Each pattern as written, with its group. The most specific comes first.
    patterns: Vec<(String, IdentityPattern, String)>,
}

impl Membership {
    pub(super) fn validate(file: &schema::File) -> Result<Self, Fault> {
        let mut owners = BTreeMap::new();
        let mut patterns = Vec::new();
        for (name, group) in &file.nodes {
            if group.identities.is_empty() {
                let message = format!("the group `{name}` has no identities");
                return Err(Fault::new(
                    at!["nodes", name.as_str(), "identities"],
                    message,
                ));
            }
            for (index, text) in group.identities.iter().map(|text| text.trim()).enumerate() {
                let fault = |message: String| {
                    Fault::new(at!["nodes", name.as_str(), "identities", index], message)
                };
                let pattern = IdentityPattern::parse(text).map_err(fault)?;
                let earlier = owners.insert(pattern.clone(), name);
                if let Some(other) = earlier.filter(|other| *other != name) {
                    return Err(fault(format!("`{text}` is also in the group `{other}`")));
                }
                patterns.push((text.to_owned(), pattern, name.clone()));
            }
        }
        // The sort is stable, so the groups' names decide a tie.
        patterns.sort_by_key(|(text, ..)| {
            let stars = text.matches('*').count();
            (stars > 0, Reverse(text.len() - stars), stars)
        });
        Ok(Self { patterns })
    }

    /// For groups that each have one identity, which must have no wildcard.
    pub fn exactly(groups: impl IntoIterator<Item = (String, String)>) -> Result<Self, String> {
        let entry = |(group, identity): (String, String)| {
            IdentityPattern::parse(&identity).map(|pattern| (identity, pattern, group))
        };
        let patterns = groups.into_iter().map(entry).collect::<Result<_, _>>()?;
        Ok(Self { patterns })
    }

    /// The group of a node with these identities, if it has one.
    pub fn group_of(&self, identities: &[Identity]) -> Option<Group> {
        if self.patterns.is_empty() {
            return Some(None);
        }
        let mut patterns = self.patterns.iter();
        let found = patterns.find(|(_, pattern, _)| identities.iter().any(|i| pattern.matches(i)));
        found.map(|(.., group)| Some(group.clone()))
    }

    /// Equal for equal tables.
    pub fn written(&self) -> impl Iterator<Item = (&str, &str)> {
        (self.patterns.iter()).map(|(text, _, group)| (text.as_str(), group.as_str()))
    }
}
