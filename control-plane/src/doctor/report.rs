//! Findings, and how they are shown.

use std::fmt::{self, Display};

use redan_config::text::{counted, printable};
use redan_offline::terminal::{BAD, DOUBTFUL, FAINT, GOOD, paint};
use serde::Serialize;

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    Config,
    Envoy,
    Runtime,
    Files,
    Cores,
    Memory,
    Aes,
    Port,
    Certificate,
    Upstream,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Ok,
    Warn,
    Fail,
}

/// Made by a [`Check`] only, so that all but a fine one has a remedy.
#[derive(Clone, Serialize)]
pub struct Finding {
    check: Check,
    pub level: Level,
    message: String,
    remedy: Option<String>,
}

impl Check {
    pub fn fine(self, message: impl Display) -> Finding {
        Finding {
            check: self,
            level: Level::Ok,
            message: printable(&message.to_string()),
            remedy: None,
        }
    }

    pub fn warning(self, message: impl Display, remedy: impl Display) -> Finding {
        Finding {
            level: Level::Warn,
            remedy: Some(printable(&remedy.to_string())),
            ..self.fine(message)
        }
    }

    pub fn failure(self, message: impl Display, remedy: impl Display) -> Finding {
        Finding {
            level: Level::Fail,
            ..self.warning(message, remedy)
        }
    }
}

impl Finding {
    /// For a failure that Redan can serve with.
    pub fn tolerate(&mut self) {
        if self.level == Level::Fail {
            self.level = Level::Warn;
        }
    }
}

#[derive(Serialize)]
pub struct Report {
    pub failures: u64,
    warnings: u64,
    findings: Vec<Finding>,
}

impl Report {
    pub fn new(findings: Vec<Finding>) -> Self {
        let count = |level| findings.iter().filter(|f| f.level == level).count() as u64;
        Self {
            failures: count(Level::Fail),
            warnings: count(Level::Warn),
            findings,
        }
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for finding in &self.findings {
            let level = match finding.level {
                Level::Ok => paint(GOOD, "ok  "),
                Level::Warn => paint(DOUBTFUL, "warn"),
                Level::Fail => paint(BAD, "FAIL"),
            };
            let check = format!("{:?}", finding.check).to_lowercase();
            writeln!(f, "{level}  {check:<11}  {}", finding.message)?;
            if let Some(remedy) = &finding.remedy {
                writeln!(f, "{:19}{} {remedy}", "", paint(FAINT, "->"))?;
            }
        }
        write!(
            f,
            "\n{}, {}",
            counted(self.failures, "failure"),
            counted(self.warnings, "warning")
        )
    }
}
