//! A compiler for each ancestor, so that a bundle holds no other ancestor's rules.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use redan_compiler::{Compiled, Incremental, Policy, Problem};

use crate::cluster::Key;

/// A compiler with no more programs than this is quickly made again, so only the latest few are kept.
const FEW_PROGRAMS: usize = 8;
const KEPT_SMALL: usize = 4;

pub struct Compilers {
    /// The CRS.
    installed: BTreeMap<String, String>,
    /// The latest is first.
    kept: VecDeque<Compiler>,
}

struct Compiler {
    ancestor: Key,
    current: Incremental,
    /// The last policy that it has compiled.
    latest: Arc<Policy>,
    /// Takes over once it has compiled these profiles of this policy, and nothing that has gone.
    successor: Option<(Incremental, Arc<Policy>, Vec<String>)>,
}

impl Compilers {
    pub fn new(installed: BTreeMap<String, String>) -> Self {
        let kept = VecDeque::new();
        Self { installed, kept }
    }

    fn fresh(&self) -> Incremental {
        let mut compiler = Incremental::default();
        compiler.add_files(&self.installed);
        compiler
    }

    pub fn of(&mut self, ancestor: &Key) -> &mut Incremental {
        let known = self.kept.iter().position(|own| own.ancestor == *ancestor);
        let compiler = known
            .and_then(|index| self.kept.remove(index))
            .unwrap_or_else(|| Compiler {
                ancestor: ancestor.clone(),
                current: self.fresh(),
                latest: Arc::default(),
                successor: None,
            });
        let mut small = 1..;
        (self.kept).retain(|own| {
            own.current.programs().0 > FEW_PROGRAMS || small.next() < Some(KEPT_SMALL)
        });
        self.kept.push_front(compiler);
        &mut self.kept[0].current
    }

    pub fn retain(&mut self, keeps: impl Fn(&Key) -> bool) {
        self.kept.retain(|own| keeps(&own.ancestor));
    }

    /// Adds the CRS to the policy's files, if some rule may read it.
    pub fn compile(
        &mut self,
        ancestor: &Key,
        mut policy: Policy,
    ) -> Result<(Compiled, Arc<Policy>), Problem> {
        let names_it = |own: &redan_compiler::Profile| {
            own.crs.is_some() || own.rules.iter().any(|path| path.starts_with('@'))
        };
        let includes_it = |text: &String| text.contains("@owasp_crs") || text.contains("@crs");
        if policy.profiles.values().any(names_it) || policy.files.values().any(includes_it) {
            policy.files.extend(self.installed.clone());
        }
        let compiled = self.of(ancestor).compile(&policy)?;
        let (policy, (all, unused)) = (Arc::new(policy), self.kept[0].current.programs());
        self.kept[0].latest = policy.clone();
        if unused > all / 2 + FEW_PROGRAMS {
            self.renew(ancestor);
        }
        Ok((compiled, policy))
    }

    /// Has its compiler replaced by one without what old or failed versions have left behind.
    pub fn renew(&mut self, ancestor: &Key) {
        self.of(ancestor);
        if self.kept[0].successor.is_none() {
            let (mut successor, policy) = (self.fresh(), self.kept[0].latest.clone());
            let names = policy.profiles.keys().cloned().collect();
            successor.add_files(&policy.files);
            self.kept[0].successor = Some((successor, policy, names));
        }
    }

    /// Does a little of the work that rids a compiler of old programs. `false` if there is none.
    pub fn tidy_up(&mut self) -> bool {
        for compiler in &mut self.kept {
            if let Some((mut successor, policy, mut names)) = compiler.successor.take() {
                match names.pop() {
                    None => compiler.current = successor,
                    Some(name) => {
                        _ = successor.check(&name, &policy.profiles[&name]);
                        compiler.successor = Some((successor, policy, names));
                    }
                }
                return true;
            }
        }
        false
    }
}
