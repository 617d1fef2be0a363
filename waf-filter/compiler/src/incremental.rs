//! Compiles one version of a large policy after another, and only what is new in each.

use std::collections::BTreeMap;

use crate::files::Gathered;
use crate::plan::Builder;
use crate::seclang::Strategy;
use crate::{Compiled, Policy, Problem, Profile, bundle};

/// It keeps the SecLang programs that it has compiled, and they stay in its bundles. To be rid of
/// those that no profile uses any more, start a new one.
pub struct Incremental(Builder<'static>);

impl Default for Incremental {
    fn default() -> Self {
        let files = Gathered {
            texts: BTreeMap::new(),
            beyond: None,
        };
        Self(Builder::new(files, Strategy::Fast))
    }
}

impl Incremental {
    /// Rules can read only these. A path keeps its first text, so a new text needs a new path.
    pub fn add_files(&mut self, files: &BTreeMap<String, String>) {
        self.0.rules.add_files(files);
    }

    /// Gives the profile's warnings. After an error, other profiles still compile.
    pub fn check(&mut self, name: &str, profile: &Profile) -> Result<Vec<Problem>, Problem> {
        self.0.rules.folded_exclusions.clear();
        let compiled = self.0.profile(name, profile);
        let (warnings, objections) = self.0.take_problems();
        compiled?;
        objections.into_iter().next().map_or(Ok(warnings), Err)
    }

    /// The rules by whose exclusion the profile that was just checked has a program of its own. Most
    /// exclusions leave a program as it is.
    pub fn folded_exclusions(&self) -> Vec<String> {
        self.0.rules.folded_exclusions.iter().cloned().collect()
    }

    /// `policy.files` must have all that its profiles read.
    pub fn compile(&mut self, policy: &Policy) -> Result<Compiled, Problem> {
        self.add_files(&policy.files);
        let built = self.0.plan(policy);
        self.0.take_problems();
        let mut built = built?.without_objections()?;
        built.files.clone_from(&policy.files);
        bundle::write(policy, built)
    }

    /// How many SecLang programs it has, and how many of them the last policy did not use.
    pub fn programs(&self) -> (usize, usize) {
        (self.0.rules.programs(), self.0.unused_programs)
    }
}
