//! What a version of a policy comes to under a version of its baseline. Each pair is checked once.

use std::collections::BTreeMap;
use std::rc::Rc;

use redan_resources::{Effective, Kind, Settings};

use super::compilers::Compilers;
use super::history::Version;
use crate::cluster::Key;
use crate::targets::Fault;

pub struct Checked {
    /// Names the pair.
    pub id: String,
    pub effective: Effective,
    pub warnings: Vec<String>,
    folded_exclusions: Vec<String>,
    /// Those whose files its rules read.
    pub versions: Vec<Rc<Version>>,
}

type Verdict = Result<Rc<Checked>, Fault>;

pub struct Checks {
    pub compilers: Compilers,
    current: BTreeMap<(Kind, String), Verdict>,
    /// Those of the pass before, until this one needs them.
    earlier: BTreeMap<(Kind, String), Verdict>,
}

impl Checks {
    pub fn new(installed: BTreeMap<String, String>) -> Self {
        Self {
            compilers: Compilers::new(installed),
            current: BTreeMap::new(),
            earlier: BTreeMap::new(),
        }
    }

    /// The work is done by the ancestor's compiler, which will need it again.
    pub fn check(
        &mut self,
        ancestor: &Key,
        kind: Kind,
        baseline: Option<&Rc<Version>>,
        own: &Rc<Version>,
    ) -> Verdict {
        let key = (
            kind,
            format!(
                "{} {}",
                baseline.map_or("", |baseline| &baseline.id),
                own.id
            ),
        );
        let known = (self.current.get(&key).cloned()).or_else(|| self.earlier.remove(&key));
        let verdict = known.unwrap_or_else(|| {
            let content = baseline.map(|baseline| &baseline.content);
            let effective = own
                .content
                .effective(kind, content)
                .map_err(Fault::invalid)?;
            let versions = Vec::from_iter(baseline.into_iter().chain([own]).cloned());
            let (mut warnings, mut folded_exclusions) = Default::default();
            if let Settings::Waf { profile, .. } = &effective.settings {
                let compiler = self.compilers.of(ancestor);
                versions
                    .iter()
                    .for_each(|version| compiler.add_files(&version.content.files));
                let describe = |problem: &_| own.content.describe(content, problem);
                let found = compiler.check("", profile).map_err(|problem| {
                    self.compilers.renew(ancestor);
                    Fault::invalid(describe(&problem))
                })?;
                warnings = found.iter().map(describe).collect();
                folded_exclusions = self.compilers.of(ancestor).folded_exclusions();
            }
            let id = key.1.clone();
            Ok(Rc::new(Checked {
                id,
                effective,
                warnings,
                folded_exclusions,
                versions,
            }))
        });
        if let Ok(checked) = &verdict {
            (own.folded_exclusions.borrow_mut()).clone_from(&checked.folded_exclusions);
        }
        self.current.insert(key, verdict.clone());
        verdict
    }

    /// Ends a pass.
    pub fn forget_unused(&mut self, has_proxies: impl Fn(&Key) -> bool) {
        self.earlier = std::mem::take(&mut self.current);
        self.compilers.retain(has_proxies);
    }
}
