//! The questions. They go to standard error, and the answers come from standard input.

use std::io::{self, BufRead, IsTerminal, Write};

use anyhow::{Context, bail};
use redan_compiler::presets;
use redan_config::address::parse_listen_address;
use redan_config::text::printable;
use redan_http::without_bom;
use redan_offline::terminal::{BAD, FAINT, STRONG, paint, tell};

use super::{Application, HOSTNAME, HTTPS_PORT, Plan, PresetChoice, Waf, parse_hostname};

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
        if plan.hostnames.is_empty() {
            let question = "The site's hostname, or several with commas";
            plan.hostnames = self.ask(question, HOSTNAME, |text| {
                words(text).map(parse_hostname).collect()
            })?;
        }
        if plan.applications.is_empty() {
            *plan = self.ask("The application's address", "127.0.0.1:3000", |text| {
                with_application(plan, text)
            })?;
            let question = "Another application, as NAME=ADDRESS for the paths under /NAME/, or as HOST=ADDRESS";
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
        if plan.presets.is_empty() {
            self.ask_for_presets(plan)?;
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
        if plan.takes_tls12.is_none() {
            let question = "Also take TLS 1.2? Older clients and some senders of webhooks need it";
            plan.takes_tls12 = Some(self.confirm(question)?);
        }
        if plan.waf.is_none() {
            let blocks =
                self.confirm("Block attacks from the start? Otherwise the WAF only logs them")?;
            plan.waf = Some(if blocks { Waf::Block } else { Waf::Shadow });
        }
        tell("");
        Ok(())
    }

    fn ask_for_presets(&mut self, plan: &mut Plan) -> anyhow::Result<()> {
        tell("A preset lets an application's own traffic pass:");
        for preset in presets::all() {
            tell(format_args!(
                "  {:10} {}",
                preset.name,
                paint(FAINT, &preset.description)
            ));
        }
        for Application { name, .. } in &plan.applications {
            let chosen = self.ask(&format!("The presets for `{name}`"), "none", |text| {
                let names =
                    words(text).filter(|word| !["none", "no"].contains(&&*word.to_lowercase()));
                names
                    .map(|preset| PresetChoice::parse(&format!("{name}={preset}")))
                    .collect()
            });
            plan.presets.extend::<Vec<_>>(chosen?);
        }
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

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(',')
        .map(str::trim)
        .filter(|word| !word.is_empty())
}

fn yes_or_no(text: &str) -> Result<bool, String> {
    match text.to_lowercase().as_str() {
        "y" | "yes" => Ok(true),
        "n" | "no" => Ok(false),
        _ => Err("answer yes or no".to_owned()),
    }
}
