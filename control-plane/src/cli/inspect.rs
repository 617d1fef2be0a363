//! The commands that print something and end.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::Args;
use redan_config::text::printable;
use redan_config::{Config, Inputs, Role, Route, RuleCompiler, shared_store_mib};
use redan_offline::terminal::{emit, show_json, warn};
use redan_translate::{bootstrap, overload};
use serde_json::json;

use super::instance::Instance;
use super::link::LinkArgs;
use super::{ConfigFile, Output};

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    file: ConfigFile,
    #[command(flatten)]
    output: Output,
}

impl Check {
    pub fn run(self) -> anyhow::Result<()> {
        let path = &self.file.config;
        let config = Config::load(path, &mut Inputs::default(), &mut RuleCompiler::default())?;
        config.warnings.iter().for_each(warn);
        let upstreams = config.upstreams.len();
        // A route that inherits for only some of its requests is in the list more than once.
        let count = |counts: &dyn Fn(&Route) -> bool| {
            let routes = config.routes.iter().filter(|route| counts(route));
            BTreeSet::from_iter(routes.map(|route| route.index)).len()
        };
        let off = config
            .inherited
            .iter()
            .filter(|e| e.value.as_deref() == Some("false"));
        let off = BTreeSet::from_iter(off.map(|entry| &entry.route));
        let with_waf = count(&|r| r.waf.is_some() || r.defers_waf && !off.contains(&r.name));
        let cached = count(&|route| route.cache_profile.is_some());
        let inherited = String::from_iter(config.inherited.iter().map(|entry| {
            format!(
                "\n  {}",
                printable(&format!("{} inherits {entry}", entry.route))
            )
        }));
        let rest = match config.is_gateway() {
            true => format!("Upstreams: {upstreams}."),
            false => "No listeners: these are policies for your own Envoy.".to_owned(),
        };
        let (file, routes) = (printable(&path.to_string_lossy()), count(&|_| true));
        self.output.print(
            &json!({
                "file": file,
                "gateway": config.is_gateway(),
                "routes": routes,
                "routes_with_waf": with_waf,
                "routes_cached": cached,
                "upstreams": upstreams,
                "inherited": config.inherited,
                "warnings": config.warnings,
            }),
            &format!("{file} is valid. Routes: {routes} ({with_waf} with the WAF, {cached} cached). {rest}{inherited}"),
        )
    }
}

#[derive(Args)]
pub struct Ready {
    #[command(flatten)]
    instance: Instance,
    #[command(flatten)]
    output: Output,
}

impl Ready {
    pub async fn run(self) -> anyhow::Result<()> {
        let outcome = self.instance.expect_ready().await;
        if self.output.json {
            show_json(&match &outcome {
                Ok(()) => json!({"ready": true}),
                Err(error) => json!({"ready": false, "error": super::describe(error)}),
            })?;
        }
        outcome
    }
}

#[derive(Args)]
pub struct Bootstrap {
    /// The file that `redan serve` runs with, for its xDS address [default: 127.0.0.1:18000]
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The Envoy's name in `redan status` and in metrics; give each its own
    #[arg(long, value_name = "ID", default_value = "envoy", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    node_id: String,
    /// The Envoy's memory limit, so that it sheds load before it runs out
    #[arg(long, value_name = "MIB")]
    memory_mb: Option<u32>,
    /// With --memory-mb: its number of workers
    #[arg(long, value_name = "N", default_value = "2", requires = "memory_mb")]
    workers: std::num::NonZeroU16,
    /// With --memory-mb and no --config: `max_memory_mb` of [cache], if it is not the default
    #[arg(
        long,
        value_name = "MIB",
        requires = "memory_mb",
        conflicts_with = "config"
    )]
    cache_mb: Option<u32>,
    #[command(flatten)]
    link: LinkArgs,
}

impl Bootstrap {
    pub fn print(self) -> anyhow::Result<()> {
        let xds = self.link.resolve(self.config.as_deref())?;
        let cache_mb = (self.cache_mb).unwrap_or(redan_cache_core::Config::default().max_memory_mb);
        let resident_mib = match self.config.filter(|_| self.memory_mb.is_some()) {
            Some(path) => {
                let (mut inputs, mut compiler) = Default::default();
                Config::load_for(Role::Serve, &path, &mut inputs, &mut compiler)?.resident_mib()
            }
            None => shared_store_mib(cache_mb.into()),
        };
        let (memory, workers) = (self.memory_mb.map(u64::from), self.workers.get().into());
        let capacity = overload::Capacity::new(memory, workers, resident_mib);
        let bootstrap = bootstrap::remote(&self.node_id, &xds, &capacity);
        emit(&format!("{bootstrap:#}"))
    }
}

#[derive(Args)]
pub struct Status {
    #[command(flatten)]
    instance: Instance,
    #[command(flatten)]
    output: Output,
}

impl Status {
    pub async fn print(self) -> anyhow::Result<()> {
        let found = self.instance.find().await?;
        let (address, status) = (found.client.endpoint, found.status);
        if found.runs_another_file {
            warn(format_args!(
                "the instance on {address} was not started with this file"
            ));
        }
        self.output.print(&status, &status.to_string())
    }
}
