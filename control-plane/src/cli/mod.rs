//! The command line.

mod auto;
mod bans;
mod certs;
mod change;
mod cluster;
mod completions;
mod demo;
mod events;
#[cfg(test)]
mod examples;
mod export;
mod import;
mod inspect;
mod instance;
mod link;
mod log;
mod offline;
mod page;
mod purge;
mod rollout;
mod rules;
mod setup;
mod test;
mod top;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use redan_config::{Diagnostic, Role};
use redan_offline::terminal::{self, BAD, paint};
use serde_json::json;

use crate::daemon::{Daemon, Start};
use crate::supervisor::Binary;
use log::{LogFormat, Logging};

/// A WAF and an HTTP cache that run inside Envoy.
#[derive(Parser)]
#[command(name = "redan", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a commented configuration and a development certificate
    Init(setup::Init),
    /// Check that this machine can serve a configuration
    Doctor(setup::Doctor),
    /// Start the control plane and a supervised Envoy
    Run {
        #[command(flatten)]
        file: ConfigFile,
        /// Take over from the instance that runs with this file, without refusing a connection
        #[arg(long)]
        replace: bool,
        #[command(flatten)]
        envoy: Envoy,
        #[command(flatten)]
        logging: Logging,
    },
    /// Start the xDS server alone, for Envoys that you run yourself
    Serve {
        #[command(flatten)]
        file: ConfigFile,
        #[command(flatten)]
        logging: Logging,
    },
    /// Print a bootstrap that connects an Envoy to `redan serve`
    Bootstrap(inspect::Bootstrap),
    /// Make a CA and certificates for the xDS and admin ports
    Certs(certs::Certs),
    /// Hand the filters to your own Envoy, to Istio or to Envoy Gateway
    #[command(subcommand)]
    Export(Box<export::Export>),
    /// Turn another WAF's settings into Kubernetes policies
    #[command(subcommand)]
    Import(import::Import),
    /// Validate a configuration; needs no Envoy
    Check(inspect::Check),
    /// Install rule sets
    #[command(subcommand)]
    Rules(rules::Rules),
    /// Run tests in the Core Rule Set's YAML format against a WAF profile
    Test(test::Test),
    /// Show what becomes of one request, and why
    Explain(Box<offline::Explain>),
    /// Show what a configuration would do to recorded traffic, or what changes from another
    Replay(offline::Replay),
    /// Propose the exclusions that known-good traffic needs
    Tune(offline::Tune),
    /// Learn from good traffic what a profile's requests look like, to score how unusual others are
    Learn(offline::Learn),
    /// Protect one application with the balanced WAF, without a file
    Auto(auto::Auto),
    /// Show each node and the policy versions that it enforces
    Status(inspect::Status),
    /// Watch the traffic of a running instance
    Top(top::Top),
    /// List or follow what the WAF of a running instance has blocked or flagged
    Events(Box<events::Events>),
    /// Exit with 0 if a running instance is ready, for health checks
    Ready(inspect::Ready),
    /// Remove responses from the cache of every Envoy
    Purge(purge::Purge),
    /// Keep addresses and networks out of every Envoy
    Ban(bans::Ban),
    /// Remove bans
    Unban(bans::Unban),
    /// List the bans
    Bans(bans::Bans),
    /// Show or steer the roll-out of a WAF policy
    Rollout(rollout::Rollout),
    /// Take a WAF policy back from every Envoy
    Rollback(rollout::Rollback),
    /// Run a small application behind Redan on loopback, to try it out
    Demo {
        #[command(flatten)]
        envoy: Envoy,
        #[command(flatten)]
        logging: Logging,
    },
    /// Print a script that makes a shell complete commands and options
    Completions(completions::Completions),
}

#[derive(Args)]
struct ConfigFile {
    /// The configuration file
    #[arg(short, long, value_name = "FILE", default_value = "redan.toml")]
    config: PathBuf,
}

#[derive(Args)]
struct Envoy {
    /// The Envoy binary [default: `envoy` on PATH]
    #[arg(long, value_name = "PATH", env = "REDAN_ENVOY")]
    envoy: Option<std::ffi::OsString>,
}

impl Envoy {
    fn find(self) -> anyhow::Result<Binary> {
        Binary::find(
            self.envoy
                .filter(|path| !path.is_empty())
                .map(PathBuf::from),
        )
    }
}

#[derive(Args)]
struct Output {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Output {
    fn print(&self, json: &impl serde::Serialize, text: &str) -> anyhow::Result<()> {
        match self.json {
            true => terminal::show_json(json),
            false => terminal::show(text),
        }
    }
}

pub fn main() -> ExitCode {
    let matches = Cli::command().get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let log_format = option(&matches, "log_format").unwrap_or(LogFormat::Text);
    let log = log::start(log_format);
    let runtime = tokio::runtime::Runtime::new().map_err(anyhow::Error::from);
    let outcome = runtime.and_then(|runtime| runtime.block_on(execute(cli.command)));
    log.drain();
    let error = match outcome {
        Ok(code) => return code,
        Err(error) => error,
    };
    if let Some(wrong_command_line) = error.downcast_ref::<clap::Error>() {
        wrong_command_line.exit();
    }
    match log_format {
        // The log's reader has stopped, and we must still end.
        LogFormat::Text if log.is_blocked() => {}
        LogFormat::Text => terminal::tell(format_args!("{} {error:#}", paint(BAD, "error:"))),
        LogFormat::Json => tracing::error!("{error:#}"),
    }
    log.drain();
    // Standard output holds one document, so a result that was printed stays alone.
    if option(&matches, "json") == Some(true) && !terminal::has_printed() {
        _ = terminal::show_json(&json!({"error": describe(&error)}));
    }
    ExitCode::FAILURE
}

fn describe(error: &anyhow::Error) -> serde_json::Value {
    match error.downcast_ref::<Diagnostic>() {
        Some(diagnostic) => json!(diagnostic),
        None => json!({"message": format!("{error:#}")}),
    }
}

/// The value of an option that several commands have, if the chosen one does.
fn option<T: Copy + Send + Sync + 'static>(matches: &ArgMatches, id: &str) -> Option<T> {
    match matches.subcommand() {
        Some((_, inner)) => option(inner, id),
        None => matches.try_get_one(id).ok().flatten().copied(),
    }
}

async fn execute(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Doctor(doctor) => return doctor.run().await,
        Command::Test(test) => return test.run().await,
        Command::Replay(replay) => return replay.run(),
        Command::Explain(explain) => explain.run().await,
        Command::Tune(tune) => tune.run().await,
        Command::Learn(learn) => learn.run(),
        Command::Rules(rules) => rules.run(),
        Command::Events(events) => events.run().await,
        Command::Init(init) => init.run(),
        Command::Run {
            file,
            replace,
            envoy,
            ..
        } => {
            let daemon = Daemon::from_file(Role::Run, &file.config)?;
            let start = if replace {
                Start::Replace
            } else {
                Start::Fresh
            };
            daemon.run(envoy.find()?, start, || ()).await
        }
        Command::Serve { file, .. } => Daemon::from_file(Role::Serve, &file.config)?.serve().await,
        Command::Bootstrap(bootstrap) => bootstrap.print(),
        Command::Certs(certs) => certs.run(),
        Command::Export(export) => export.run(),
        Command::Import(import) => import.run(),
        Command::Check(check) => check.run(),
        Command::Auto(auto) => auto.run().await,
        Command::Status(status) => status.print().await,
        Command::Top(top) => top.run().await,
        Command::Ready(ready) => ready.run().await,
        Command::Purge(purge) => purge.run().await,
        Command::Ban(ban) => ban.run().await,
        Command::Unban(unban) => unban.run().await,
        Command::Bans(bans) => bans.run().await,
        Command::Rollout(rollout) => rollout.run().await,
        Command::Rollback(rollback) => rollback.run().await,
        Command::Demo { envoy, logging } => demo::run(envoy.find()?, logging.log_format).await,
        Command::Completions(completions) => completions.print(),
    }?;
    Ok(ExitCode::SUCCESS)
}
