//! The commands that print something and end.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Args;

use super::instance::Instance;
use super::link::LinkArgs;
use crate::config::{Config, Inputs, RuleCompiler};
use crate::translate::bootstrap;

pub fn check(path: &Path) -> anyhow::Result<()> {
    let config = Config::load(path, &mut Inputs::default(), &mut RuleCompiler::default())?;
    for warning in &config.warnings {
        eprintln!("warning: {warning}");
    }
    let routes = &config.routes;
    let rest = match config.is_gateway() {
        true => format!("Upstreams: {}.", config.upstreams.len()),
        false => "No listeners: these are policies for your own Envoy.".to_owned(),
    };
    print(&format!(
        "{} is valid. Routes: {} ({} with the WAF, {} cached). {rest}",
        path.display(),
        routes.len(),
        routes.iter().filter(|route| route.waf.is_some()).count(),
        routes.iter().filter(|r| r.cache_profile.is_some()).count(),
    ))
}

#[derive(Args)]
pub struct Bootstrap {
    /// The file that `redan serve` runs with, for its xDS address [default: 127.0.0.1:18000]
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The Envoy's name in `redan status` and in metrics; give each its own
    #[arg(long, value_name = "ID", default_value = "envoy", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    node_id: String,
    #[command(flatten)]
    link: LinkArgs,
}

impl Bootstrap {
    pub fn print(self) -> anyhow::Result<()> {
        let xds = self.link.resolve(self.config.as_deref())?;
        print(&format!("{:#}", bootstrap::remote(&self.node_id, &xds)))
    }
}

#[derive(Args)]
pub struct Status {
    #[command(flatten)]
    instance: Instance,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Status {
    pub async fn print(self) -> anyhow::Result<()> {
        let found = self.instance.find().await?;
        let (address, status) = (found.client.endpoint, found.status);
        if found.runs_another_file {
            eprintln!("warning: the instance on {address} was not started with this file");
        }
        if self.json {
            print(&serde_json::to_string_pretty(&status)?)
        } else {
            print(status.to_string().trim_end())
        }
    }
}

/// Unlike `println!`, does not panic when the reader has left, as `head` does.
pub(super) fn print(text: &str) -> anyhow::Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
