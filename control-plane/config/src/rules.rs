//! Compiles the WAF's policy with the rule files that it names.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use redan_compiler::{Compiled, Files, Policy, Problem};

use crate::Inputs;
use crate::rule_sets::locate;

/// Remembers its last work. Most reloads leave the policy and its files as they were: a new
/// certificate, another upstream, or an editor's scratch file in a folder of rules.
#[derive(Default)]
pub struct RuleCompiler {
    /// One entry for each policy of the load before this one, until this one needs it.
    earlier: Vec<Work>,
    current: Vec<Work>,
}

type Work = (Policy, Answers, Compiled);

/// All that the compiler learned from the disk.
#[derive(Default, PartialEq)]
struct Answers {
    files: BTreeMap<String, Result<String, io::ErrorKind>>,
    folders: BTreeMap<String, Result<Vec<String>, io::ErrorKind>>,
}

impl RuleCompiler {
    /// Forgets what the last load did not use.
    pub(super) fn begin_load(&mut self) {
        if !self.current.is_empty() {
            self.earlier = std::mem::take(&mut self.current);
        }
    }

    pub(super) fn compile(
        &mut self,
        policy: Policy,
        folder: &Path,
        inputs: &mut Inputs,
    ) -> Result<Compiled, Problem> {
        let mut disk = Disk {
            folder,
            inputs,
            answers: Answers::default(),
        };
        if let Some((.., compiled)) = self.current.iter().find(|(done, ..)| *done == policy) {
            return Ok(compiled.clone());
        }
        let known = self.earlier.iter().position(|(done, ..)| *done == policy);
        let (answers, compiled) = match known.map(|index| self.earlier.swap_remove(index)) {
            Some((_, answers, compiled)) if disk.still_gives(&answers) => (answers, compiled),
            _ => {
                let compiled = redan_compiler::compile_from(&policy, &mut disk)?;
                (disk.answers, compiled)
            }
        };
        self.current.push((policy, answers, compiled.clone()));
        Ok(compiled)
    }
}

/// Whatever is asked for is watched, whether or not it exists.
struct Disk<'a> {
    folder: &'a Path,
    inputs: &'a mut Inputs,
    answers: Answers,
}

impl Disk<'_> {
    fn still_gives(&mut self, before: &Answers) -> bool {
        before.files.keys().for_each(|path| drop(self.read(path)));
        before.folders.keys().for_each(|path| drop(self.list(path)));
        std::mem::take(&mut self.answers) == *before
    }
}

impl Files for Disk<'_> {
    fn read(&mut self, path: &str) -> io::Result<String> {
        let text = self.inputs.read(&locate(self.folder, path));
        self.answers.files.insert(path.to_owned(), copy(&text));
        text
    }

    fn list(&mut self, folder: &str) -> io::Result<Vec<String>> {
        let path = locate(self.folder, folder).join(".");
        self.inputs.watch(&path);
        let names = visible_names(&path);
        self.answers.folders.insert(folder.to_owned(), copy(&names));
        names
    }
}

/// As in a shell, a glob passes over names that start with a dot, such as editors' lock files.
fn visible_names(folder: &Path) -> io::Result<Vec<String>> {
    let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into()));
    let mut names: Vec<String> = names.collect::<io::Result<_>>()?;
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    Ok(names)
}

fn copy<T: Clone>(result: &io::Result<T>) -> Result<T, io::ErrorKind> {
    result.as_ref().map_err(io::Error::kind).cloned()
}
