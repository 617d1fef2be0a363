//! The questions. They go to standard error, and the answers come from standard input.

use std::io::{self, BufRead, IsTerminal, Write};

use anyhow::{Context, bail};
use redan_config::address::parse_listen_address;
use redan_config::text::printable;
use redan_http::without_bom;
use redan_offline::terminal::{BAD, FAINT, STRONG, paint, tell};

use super::{Application, HOSTNAME, HTTPS_PORT, Plan, Waf, parse_hostname};

/// Ends a pipe such as `yes | redan init`, which repeats one wrong answer for ever.
const ATTEMPTS: usize = 10;

pub struct Wizard(io::StdinLock<'static>);

impl Default for Wizard {
    fn default() -> Self {
        Self(io::stdin().lock())
    }
}

impl Wizard {
    /// Asks for whatever the flags have left open.
    pub fn complete(&mut self, plan: &mut Plan) -> anyhow::Result<()> {
        if plan.hostname.is_none() {
            plan.hostname = Some(self.ask("The site's hostname", HOSTNAME, parse_hostname)?);
        }
        if plan.applications.is_empty() {
            *plan = self.ask("The application's address", "127.0.0.1:3000", |text| {
                with_application(plan, text)
            })?;
            let question = "Another application, as NAME=ADDRESS, for the paths under /NAME/";
            while let Some(longer) = self.ask(question, "no", |text| match yes_or_no(text) {
                Ok(false) => Ok(None),
                _ if !text.contains('=') => {
                    Err("write it like api=127.0.0.1:4000, or press Enter to go on".to_owned())
                }
                _ => with_application(plan, text).map(Some),
            })? {
                *plan = longer;
            }
        }
        if plan.https.is_none() {
            let usual = format!("127.0.0.1:{}", plan.spare_port(HTTPS_PORT));
            let question = "Where to listen for HTTPS (:PORT is every interface)";
            *plan = self.ask(question, &usual, |text| {
                let https = Some(parse_listen_address(text)?);
                let plan = Plan {
                    https,
                    ..plan.clone()
                };
                plan.check().map(|()| plan)
            })?;
        }
        if plan.waf.is_none() {
            let blocks =
                self.confirm("Block attacks from the start? Otherwise the WAF only logs them")?;
            plan.waf = Some(if blocks { Waf::Block } else { Waf::Shadow });
        }
        tell("");
        Ok(())
    }

    pub fn confirm(&mut self, question: &str) -> anyhow::Result<bool> {
        self.ask(question, "no", yes_or_no)
    }

    fn ask<T>(
        &mut self,
        question: &str,
        default: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> anyhow::Result<T> {
        for _ in 0..ATTEMPTS {
            let hint = paint(FAINT, format_args!("[{default}]"));
            _ = write!(anstream::stderr(), "{} {hint}: ", paint(STRONG, question));
            let answer = self.answer()?;
            match parse(if answer.is_empty() { default } else { &answer }) {
                Ok(value) => return Ok(value),
                Err(cause) => tell(format_args!("  {}", paint(BAD, printable(&cause)))),
            }
        }
        bail!("nothing was written, after {ATTEMPTS} answers that could not be used")
    }

    fn answer(&mut self) -> anyhow::Result<String> {
        let mut line = Vec::new();
        (self.0.read_until(b'\n', &mut line)).context("cannot read the answer")?;
        // Only a terminal echoes the end of the line.
        if line.is_empty() || !self.0.is_terminal() {
            tell("");
        }
        if line.is_empty() {
            bail!(
                "the input ended, so nothing was written; without questions, use `redan init -y --upstream NAME=ADDRESS`"
            );
        }
        let line = String::from_utf8_lossy(without_bom(&line));
        Ok(line.trim().to_owned())
    }
}

fn with_application(plan: &Plan, text: &str) -> Result<Plan, String> {
    let mut plan = plan.clone();
    plan.applications.push(Application::parse(text)?);
    plan.check().map(|()| plan)
}

fn yes_or_no(text: &str) -> Result<bool, String> {
    match text.to_lowercase().as_str() {
        "y" | "yes" => Ok(true),
        "n" | "no" => Ok(false),
        _ => Err("answer yes or no".to_owned()),
    }
}
