//! Finds test files, and reads them into the cases to run.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use redan_config::{Diagnostic, Inputs};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_saphyr::{DuplicateKeyPolicy, MessageFormatter, UserMessageFormatter};
use serde_saphyr::{MergeKeyPolicy, Spanned};

use super::format::{self, Input, Stage, Steps, Test};
use super::template::Variables;

/// Of one file. A test has about thirty.
const MAX_NODES: usize = 10_000_000;
/// Each makes the file be read again.
const MAX_FAULTS: usize = 20;

pub struct File {
    pub path: PathBuf,
    pub disabled: bool,
    pub cases: Vec<Case>,
    /// Why each of its other tests cannot be used.
    pub faults: Vec<Diagnostic>,
}

pub struct Case {
    pub name: String,
    pub description: String,
    pub variables: Variables,
    /// Each has one URI at most.
    pub stages: Vec<Stage>,
}

/// Folders are searched in the order of their names. A file that is reached twice is read once.
pub fn load(paths: &[PathBuf]) -> impl Iterator<Item = Result<File, Diagnostic>> {
    let (mut found, mut seen) = (Vec::new(), BTreeSet::new());
    for path in paths {
        find(path, &mut seen, &mut found);
    }
    found.into_iter().map(|path| read(path?))
}

fn find(path: &Path, seen: &mut BTreeSet<PathBuf>, found: &mut Vec<Result<PathBuf, Diagnostic>>) {
    if path.canonicalize().is_ok_and(|real| !seen.insert(real)) {
        return;
    }
    if !path.is_dir() {
        return found.push(Ok(path.to_owned()));
    }
    let entries: io::Result<BTreeSet<_>> =
        fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    match entries {
        Ok(entries) => (entries.iter().filter(|entry| may_hold_tests(entry)))
            .for_each(|entry| find(entry, seen, found)),
        Err(error) => found.push(Err(unreadable(path, &error))),
    }
}

fn may_hold_tests(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let name = name.to_ascii_lowercase();
    !name.starts_with('.') && (name.ends_with(".yaml") || name.ends_with(".yml") || path.is_dir())
}

fn unreadable(path: &Path, error: &io::Error) -> Diagnostic {
    Diagnostic::new(path, format!("cannot read it: {error}"), None)
}

fn read(path: PathBuf) -> Result<File, Diagnostic> {
    let text = (Inputs::default().read(&path)).map_err(|error| unreadable(&path, &error))?;
    parse(path, &text)
}

/// `path` is for messages, and names the tests that have no `rule_id`.
/// A faulty test is left out, and the others still run.
pub fn parse(path: PathBuf, text: &str) -> Result<File, Diagnostic> {
    let (mut text, mut faults) = (text.to_owned(), Vec::new());
    let documents = loop {
        let error = match documents::<format::File>(&text) {
            Ok(documents) => break documents,
            Err(error) => error,
        };
        let fault = malformed(&path, &text, &error);
        let line = error.location().filter(|_| faults.len() < MAX_FAULTS);
        match line.and_then(|at| without_test_at(&text, at.line() as usize)) {
            Some(rest) => text = rest,
            None => return Err(faults.into_iter().next().unwrap_or(fault)),
        }
        faults.push(fault);
    };
    let (mut cases, mut disabled) = (Vec::new(), false);
    for file in documents {
        disabled |= file.meta.is_some_and(|meta| meta.enabled == Some(false));
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let rule = file.rule_id.as_deref().unwrap_or(&stem);
        for (index, test) in file.tests.into_iter().enumerate() {
            let id = test.id.clone().unwrap_or((index + 1).to_string());
            let name = test.title.clone().unwrap_or(format!("{rule}-{id}"));
            cases.extend(cases_of(&name, test, file.template.as_ref()));
        }
    }
    Ok(File {
        path,
        disabled,
        cases,
        faults,
    })
}

/// The text with a stand-in for the test that has this line. All else keeps its line and its number.
fn without_test_at(text: &str, faulty: usize) -> Option<String> {
    #[derive(Deserialize)]
    struct Outline {
        tests: Vec<Spanned<IgnoredAny>>,
    }
    let tests = documents::<Outline>(text)
        .ok()?
        .into_iter()
        .flat_map(|file| file.tests);
    let starts = tests.map(|test| test.referenced.line() as usize);
    let start = starts
        .filter(|&start| start <= faulty)
        .max()?
        .checked_sub(1)?;
    let mut lines = Vec::from_iter(text.split('\n'));
    let indent = |line: &str| line.len() - line.trim_start().len();
    let first = lines
        .get(start)
        .filter(|line| line.trim_start().starts_with("- "))?;
    let depth = indent(first);
    let stand_in = format!("{}- redan_left_out: true", &first[..depth]);
    let is_inside = |line: &&mut &str| {
        indent(line) > depth || line.trim().is_empty() || line.trim_start().starts_with('#')
    };
    let inside = lines[start + 1..].iter_mut().take_while(is_inside);
    let count = inside.map(|line| *line = "").count();
    let was_left_out = std::mem::replace(&mut lines[start], &stand_in) == stand_in;
    (!was_left_out && faulty <= start + 1 + count).then(|| lines.join("\n"))
}

fn documents<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, serde_saphyr::Error> {
    // As the CRS's own runner reads them: a header may repeat, and its value may be `null`.
    let options = serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        null_as_string: true,
        strict_booleans: true,
        // `format` merges inputs itself, since one key can override another of a different name.
        merge_keys: MergeKeyPolicy::AsOrdinary,
        // The defaults are for small files, and refuse one anchor that a hundred tests use.
        budget: serde_saphyr::budget! {
            enforce_alias_anchor_ratio: false,
            max_events: MAX_NODES,
            max_nodes: MAX_NODES,
            max_aliases: MAX_NODES,
            max_merge_keys: MAX_NODES,
            max_documents: MAX_NODES,
        },
    };
    serde_saphyr::from_multiple_with_options(text, options)
}

fn malformed(path: &Path, text: &str, error: &serde_saphyr::Error) -> Diagnostic {
    let message = UserMessageFormatter.format_message(error.without_snippet());
    let span = error.location().map(|at| {
        let before = text.chars().take(at.span().offset() as usize);
        let start = before.map(char::len_utf8).sum();
        start..start
    });
    Diagnostic::new(path, message.into_owned(), None).pointing_at(text, span)
}

fn cases_of(name: &str, test: Test, template: Option<&Input>) -> Vec<Case> {
    let stages = match test.steps {
        Steps::LeftOut => return Vec::new(),
        Steps::Stages(stages) => stages,
        Steps::Templated(stage) => vec![Stage {
            input: stage.input.or(template.cloned().unwrap_or_default()),
            output: stage.output,
        }],
    };
    let stages: Vec<_> = stages.into_iter().flat_map(one_per_uri).collect();
    let mut combinations = vec![Variables::new()];
    for variable in &test.variables {
        let with_each_value = |known: &Variables| {
            let (known, key) = (known.clone(), &variable.key);
            variable.values.iter().map(move |value| {
                let added = [(key.clone(), value.clone())];
                known.clone().into_iter().chain(added).collect()
            })
        };
        combinations = combinations.iter().flat_map(with_each_value).collect();
    }
    let several = combinations.len() > 1;
    let case = |variables| Case {
        name: name.to_owned(),
        description: match several {
            true => format!("{} with {variables:?}", test.description),
            false => test.description.clone(),
        },
        variables,
        stages: stages.clone(),
    };
    combinations.into_iter().map(case).collect()
}

fn one_per_uri(mut stage: Stage) -> Vec<Stage> {
    let Some(uris) = stage.input.uris.take() else {
        return vec![stage];
    };
    let with = |uri| {
        let mut stage = stage.clone();
        stage.input.uris = Some(vec![uri]);
        stage
    };
    uris.into_iter().map(with).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_tests_may_share_an_input_and_override_its_targets() {
        let stage = |input| format!("- stages: [{{input: {input}, output: {{status: 200}}}}]\n");
        let text = format!(
            "tests:\n{}{}",
            stage("&base {uris: [/a, /b]}"),
            stage("{<<: *base, uri: /own}").repeat(200)
        );
        let cases = parse("a.yaml".into(), &text).unwrap().cases;
        let targets = |case: &Case| {
            Vec::from_iter(
                case.stages
                    .iter()
                    .flat_map(|s| s.input.uris.clone().unwrap()),
            )
        };
        assert_eq!(cases.len(), 201);
        assert_eq!(targets(&cases[0]), ["/a", "/b"]);
        assert_eq!(targets(&cases[200]), ["/own"]);
    }
}
