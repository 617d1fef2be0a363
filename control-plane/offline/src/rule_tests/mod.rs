//! `redan test`: runs tests in the Core Rule Set's YAML format against one profile.
//!
//! `suite` reads the files, `request` turns each stage into bytes, a [`Waf`] answers them, and
//! `check` compares what happened with what the stage expects.

pub mod check;
mod format;
mod offline;
pub mod origin;
mod request;
pub mod suite;
mod template;

use std::io::Write;
use std::path::PathBuf;

use redan_config::Diagnostic;
use redan_config::text::printable;

use crate::http1::Response;
use check::Observed;
use request::Session;
use suite::Case;

pub use offline::InProcess;

/// The name of the one route, which has the profile under test.
pub const ROUTE: &str = "test";

/// The profile, in front of the reflecting origin.
pub trait Waf {
    /// Sends the bytes on a new connection. The origin gives `planned`, if there is one.
    fn send(&mut self, request: &[u8], planned: Option<Response>) -> anyhow::Result<Observed>;
}

/// The outcome of a run.
#[derive(Default, serde::Serialize)]
pub struct Tally {
    pub passed: usize,
    pub failed: usize,
    failures: Vec<Failure>,
    unusable_files: Vec<Diagnostic>,
    skipped_files: Vec<String>,
}

#[derive(serde::Serialize)]
struct Failure {
    test: String,
    file: String,
    description: String,
    complaints: Vec<String>,
}

impl Tally {
    fn add_unusable(&mut self, diagnostic: Diagnostic, out: &mut dyn Write) -> std::io::Result<()> {
        writeln!(out, "ERROR {diagnostic}")?;
        self.failed += 1;
        self.unusable_files.push(diagnostic);
        Ok(())
    }
}

/// Prints each failure, then the tally. A file or a test that cannot be used counts as one failure.
pub fn run(paths: &[PathBuf], waf: &mut dyn Waf, out: &mut dyn Write) -> anyhow::Result<Tally> {
    let mut tally = Tally::default();
    for file in suite::load(paths) {
        let file = match file {
            Ok(file) => file,
            Err(diagnostic) => {
                tally.add_unusable(diagnostic, out)?;
                continue;
            }
        };
        let path = printable(&file.path.to_string_lossy());
        if file.disabled {
            writeln!(out, "SKIP {path}: it has `enabled: false`")?;
            tally.skipped_files.push(path);
            continue;
        }
        for diagnostic in file.faults {
            tally.add_unusable(diagnostic, out)?;
        }
        for case in &file.cases {
            let complaints = run_case(case, waf)?;
            if complaints.is_empty() {
                tally.passed += 1;
                continue;
            }
            tally.failed += 1;
            let (name, description) = (printable(&case.name), printable(&case.description));
            let heading = format!("FAIL {name} ({path}) {description}");
            writeln!(out, "{}", heading.trim_end())?;
            for complaint in &complaints {
                writeln!(out, "    {}", printable(complaint))?;
            }
            tally.failures.push(Failure {
                test: name,
                file: path.clone(),
                description,
                complaints,
            });
        }
    }
    if tally.passed + tally.failed == 0 {
        writeln!(out, "ERROR no test was found in a .yaml or .yml file")?;
    }
    writeln!(out, "{} passed, {} failed", tally.passed, tally.failed)?;
    Ok(tally)
}

/// What is wrong in the first stage that fails.
fn run_case(case: &Case, waf: &mut dyn Waf) -> anyhow::Result<Vec<String>> {
    let mut session = Session::default();
    for (index, stage) in case.stages.iter().enumerate() {
        let mut complaints = match session.request(&stage.input, &case.variables) {
            Ok(request) => {
                let mut send = || waf.send(&request, stage.input.response.clone());
                let mut observed = send()?;
                if stage.output.retry_once && !check::stage(&stage.output, &observed).is_empty() {
                    observed = send()?;
                }
                session.remember(&stage.input, observed.response.as_ref());
                check::stage(&stage.output, &observed)
            }
            Err(cause) => vec![cause],
        };
        if !complaints.is_empty() {
            if case.stages.len() > 1 {
                complaints.insert(0, format!("in stage {}:", index + 1));
            }
            return Ok(complaints);
        }
    }
    Ok(Vec::new())
}
