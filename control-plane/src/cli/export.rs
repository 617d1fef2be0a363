//! `redan export`.

use std::fs;
use std::path::PathBuf;

use anyhow::Context;
use clap::{Args, Subcommand, ValueEnum};

use super::ConfigFile;
use super::inspect::print;
use crate::export::{Filter, Image, Settings, envoy, envoy_gateway, istio};

#[derive(Subcommand)]
pub enum Export {
    /// Write redan-waf.wasm and redan-cache.wasm
    Modules {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// Write each module as an OCI image for `crane push`, and print its digest
    Oci {
        #[arg(value_name = "DIR", default_value = "oci")]
        folder: PathBuf,
    },
    /// Print a filter's JSON
    FilterConfig {
        filter: Filter,
        #[command(flatten)]
        source: Source,
    },
    /// Print the JSON Schema of redan.toml, or of a filter's JSON
    Schema { of: Document },
    /// Print the filters for your own Envoy's configuration
    Envoy {
        #[command(flatten)]
        source: Source,
        #[command(flatten)]
        options: envoy::Options,
    },
    /// Print manifests for Istio
    Istio {
        #[command(flatten)]
        source: Source,
        #[command(flatten)]
        options: istio::Options,
    },
    /// Print manifests for Envoy Gateway
    EnvoyGateway {
        #[command(flatten)]
        source: Source,
        #[command(flatten)]
        options: envoy_gateway::Options,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Document {
    Config,
    Waf,
    Cache,
}

impl Document {
    fn schema(self) -> serde_json::Value {
        match self {
            Self::Config => crate::config::schema::json_schema(),
            Self::Waf => Filter::Waf.schema(),
            Self::Cache => Filter::Cache.schema(),
        }
    }
}

#[derive(Args)]
pub struct Source {
    #[command(flatten)]
    file: ConfigFile,
    /// Take the policies of this [nodes.GROUP]
    #[arg(long, value_name = "GROUP")]
    nodes: Option<String>,
}

impl Source {
    fn load(&self) -> anyhow::Result<Settings> {
        Settings::load(&self.file.config, self.nodes.as_deref())
    }
}

impl Export {
    pub fn run(self) -> anyhow::Result<()> {
        let text = match self {
            Self::Modules { folder } => for_each_filter(|filter| {
                let path = folder.join(filter.file_name());
                fs::create_dir_all(&folder)
                    .and_then(|()| fs::write(&path, filter.module()))
                    .with_context(|| format!("cannot write {}", path.display()))?;
                Ok(path.display().to_string())
            })?,
            Self::Oci { folder } => for_each_filter(|filter| {
                let (path, image) = (folder.join(filter.image_name()), Image::of(filter)?);
                (image.write(&path)).with_context(|| format!("cannot write {}", path.display()))?;
                Ok(format!("{} sha256:{}", path.display(), image.sha256()))
            })?,
            Self::FilterConfig { filter, source } => format!("{:#}", source.load()?.json(filter)),
            Self::Schema { of } => format!("{:#}", of.schema()),
            Self::Envoy { source, options } => envoy::snippets(&source.load()?, &options)?,
            Self::Istio { source, options } => istio::manifests(&source.load()?, &options)?,
            Self::EnvoyGateway { source, options } => {
                envoy_gateway::manifests(&source.load()?, &options)?
            }
        };
        print(text.strip_suffix('\n').unwrap_or(&text))
    }
}

fn for_each_filter(line: impl Fn(Filter) -> anyhow::Result<String>) -> anyhow::Result<String> {
    let lines: anyhow::Result<Vec<_>> = Filter::ALL.into_iter().map(line).collect();
    Ok(lines?.join("\n"))
}
