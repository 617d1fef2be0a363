//! The command line.

mod auto;
mod certs;
mod completions;
mod demo;
mod export;
mod inspect;
mod instance;
mod link;
mod offline;
mod purge;
mod test;
mod top;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};

use crate::config::Role;
use crate::daemon::Daemon;
use crate::supervisor::Binary;

/// A WAF and an HTTP cache that run inside Envoy.
#[derive(Parser)]
#[command(name = "redan", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start the control plane and a supervised Envoy
    Run {
        #[command(flatten)]
        file: ConfigFile,
        #[command(flatten)]
        envoy: Envoy,
    },
    /// Start the xDS server alone, for Envoys that you run yourself
    Serve(ConfigFile),
    /// Print a bootstrap that connects an Envoy to `redan serve`
    Bootstrap(inspect::Bootstrap),
    /// Make a CA and certificates for the xDS and admin ports
    Certs(certs::Certs),
    /// Hand the filters to your own Envoy, to Istio or to Envoy Gateway
    #[command(subcommand)]
    Export(Box<export::Export>),
    /// Validate a configuration; needs no Envoy
    Check(ConfigFile),
    /// Run tests in the Core Rule Set's YAML format against a WAF profile
    Test(test::Test),
    /// Show what becomes of one request, and why
    Explain(Box<offline::Explain>),
    /// Show what a configuration would do to recorded traffic, or what changes from another
    Replay(offline::Replay),
    /// Propose the exclusions that known-good traffic needs
    Tune(offline::Tune),
    /// Protect one application with the balanced WAF, without a file
    Auto(auto::Auto),
    /// Show each node and the policy versions that it enforces
    Status(inspect::Status),
    /// Watch the traffic of a running instance
    Top(top::Top),
    /// Exit with 0 if a running instance is ready, for health checks
    Ready(instance::Instance),
    /// Remove responses from the cache of every Envoy
    Purge(purge::Purge),
    /// Run a small application behind Redan on loopback, to try it out
    Demo(Envoy),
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

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false)
        .init();
    let runtime = tokio::runtime::Runtime::new().map_err(anyhow::Error::from);
    match runtime.and_then(|runtime| runtime.block_on(execute(cli.command))) {
        Ok(code) => code,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn execute(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Test(test) => return test.run().await,
        Command::Replay(replay) => return replay.run(),
        Command::Explain(explain) => explain.run(),
        Command::Tune(tune) => tune.run(),
        Command::Run { file, envoy } => {
            let daemon = Daemon::from_file(Role::Run, &file.config)?;
            daemon.run(envoy.find()?, || ()).await
        }
        Command::Serve(file) => Daemon::from_file(Role::Serve, &file.config)?.serve().await,
        Command::Bootstrap(bootstrap) => bootstrap.print(),
        Command::Certs(certs) => certs.run(),
        Command::Export(export) => export.run(),
        Command::Check(file) => inspect::check(&file.config),
        Command::Auto(auto) => auto.run().await,
        Command::Status(status) => status.print().await,
        Command::Top(top) => top.run().await,
        Command::Ready(instance) => instance.expect_ready().await,
        Command::Purge(purge) => purge.run().await,
        Command::Demo(envoy) => demo::run(envoy.find()?).await,
        Command::Completions(completions) => completions.print(),
    }?;
    Ok(ExitCode::SUCCESS)
}
