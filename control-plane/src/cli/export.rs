//! `redan export`.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::Context;
use clap::{Args, Subcommand, ValueEnum};
use redan_config::{Config, Inputs, RuleCompiler};
use redan_offline::terminal::{emit, tell, warn};
use redan_translate::Library;
use redan_translate::export::{
    Filter, Image, Notes, Settings, Severity, envoy, envoy_gateway, istio, stream,
};
use serde::Serialize;

use super::{ConfigFile, Output};

#[derive(Subcommand)]
pub enum Export {
    /// Write redan-waf.wasm, redan-cache.wasm and the dynamic module
    Modules {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        #[command(flatten)]
        output: Output,
    },
    /// Write each module as an OCI image for `crane push`, and print its digest
    Oci {
        #[arg(value_name = "DIR", default_value = "oci")]
        folder: PathBuf,
        #[command(flatten)]
        output: Output,
    },
    /// Print a filter's JSON
    FilterConfig {
        filter: Filter,
        #[command(flatten)]
        source: PolicyFile,
    },
    /// Print the JSON Schema of redan.toml, or of a filter's JSON
    Schema { of: Document },
    /// Print the Kubernetes definitions of WafPolicy and CachePolicy
    Crds,
    /// Print the filters for your own Envoy's configuration
    Envoy {
        #[command(flatten)]
        source: ExportedFile,
        #[command(flatten)]
        options: envoy::Options,
    },
    /// Print manifests for Istio
    Istio {
        #[command(flatten)]
        source: ExportedFile,
        #[command(flatten)]
        options: istio::Options,
    },
    /// Print manifests for Envoy Gateway
    EnvoyGateway {
        #[command(flatten)]
        source: ExportedFile,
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
            Self::Config => redan_config::schema::json_schema(),
            Self::Waf => Filter::Waf.schema(),
            Self::Cache => Filter::Cache.schema(),
        }
    }
}

#[derive(Args)]
pub struct PolicyFile {
    #[command(flatten)]
    file: ConfigFile,
    /// Take the policies of this [nodes.GROUP]
    #[arg(long, value_name = "GROUP")]
    nodes: Option<String>,
}

impl PolicyFile {
    fn load(&self, notes: &mut Notes) -> anyhow::Result<Settings> {
        let path = &self.file.config;
        let config = Config::load(path, &mut Inputs::default(), &mut RuleCompiler::default())?;
        config.warnings.iter().for_each(warn);
        Settings::new(
            &config,
            &path.with_file_name(""),
            self.nodes.as_deref(),
            notes,
        )
    }
}

/// A file whose filters are to run in someone else's proxy.
#[derive(Args)]
pub struct ExportedFile {
    #[command(flatten)]
    source: PolicyFile,
    /// Export although routes have authentication or address lists, which your proxy must enforce
    #[arg(long)]
    without_gates: bool,
}

impl ExportedFile {
    fn load(&self, notes: &mut Notes) -> anyhow::Result<Settings> {
        let settings = self.source.load(notes)?;
        if !self.without_gates {
            settings.refuse_gates()?;
        }
        Ok(settings)
    }
}

impl Export {
    pub fn run(self) -> anyhow::Result<()> {
        let mut notes = Notes::default();
        let outcome = self.export(&mut notes);
        for (severity, text) in notes.0 {
            match severity {
                Severity::Note => tell(format_args!("note: {text}")),
                Severity::Warning => warn(text),
            }
        }
        outcome
    }

    fn export(self, notes: &mut Notes) -> anyhow::Result<()> {
        let text = match self {
            Self::Modules { folder, output } => {
                let wasm = Filter::ALL.map(|filter| (filter.file_name(), filter.module()));
                let native = Library::bytes().map(|bytes| (Library::file_name(), bytes));
                let native = native.inspect_err(|error| warn(error)).ok();
                let write = |(name, bytes)| {
                    let path = folder.join(name);
                    fs::create_dir_all(&folder)
                        .and_then(|()| replace(&path, bytes))
                        .with_context(|| format!("cannot write {}", path.display()))?;
                    Ok(Written {
                        path: path.display().to_string(),
                        digest: None,
                    })
                };
                return report(&output, wasm.into_iter().chain(native).map(write));
            }
            Self::Oci { folder, output } => {
                let write = |filter: Filter| {
                    let (path, image) = (folder.join(filter.image_name()), Image::of(filter)?);
                    (image.write(&path))
                        .with_context(|| format!("cannot write {}", path.display()))?;
                    Ok(Written {
                        path: path.display().to_string(),
                        digest: Some(format!("sha256:{}", image.sha256())),
                    })
                };
                return report(&output, Filter::ALL.into_iter().map(write));
            }
            Self::FilterConfig { filter, source } => {
                format!("{:#}", source.load(notes)?.json(filter))
            }
            Self::Crds => stream(&redan_resources::crds())?,
            Self::Schema { of } => format!("{:#}", of.schema()),
            Self::Envoy { source, options } => {
                envoy::snippets(&source.load(notes)?, &options, notes)?
            }
            Self::Istio { source, options } => {
                istio::manifests(&source.load(notes)?, &options, notes)?
            }
            Self::EnvoyGateway { options, .. } if options.attach => {
                envoy_gateway::attachment(&options)?
            }
            Self::EnvoyGateway { source, options } => {
                envoy_gateway::manifests(&source.load(notes)?, &options, notes)?
            }
        };
        emit(text.strip_suffix('\n').unwrap_or(&text))
    }
}

#[derive(Serialize)]
struct Written {
    path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    digest: Option<String>,
}

/// Writing into a library that an Envoy has loaded would crash that Envoy.
fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let new = path.with_added_extension("new");
    fs::write(&new, bytes)?;
    fs::rename(new, path)
}

fn report(
    output: &Output,
    files: impl Iterator<Item = anyhow::Result<Written>>,
) -> anyhow::Result<()> {
    let files: Vec<_> = files.collect::<Result<_, _>>()?;
    let line = |Written { path, digest }: &Written| match digest {
        Some(digest) => format!("{path} {digest}\n"),
        None => format!("{path}\n"),
    };
    let text: String = files.iter().map(line).collect();
    output.print(&serde_json::json!({"files": files}), &text)
}
