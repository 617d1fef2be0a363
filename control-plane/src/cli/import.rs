//! `redan import`.

use std::io;
use std::path::PathBuf;

use anyhow::Context;
use clap::Subcommand;
use redan_config::text::printable;
use redan_offline::terminal::{emit, tell};
use redan_resources::ingress_nginx;
use redan_translate::export::stream;

#[derive(Subcommand)]
pub enum Import {
    /// Print WafPolicies for the ModSecurity settings of Ingresses and of their controller's ConfigMap
    IngressNginx {
        /// Manifests in YAML or JSON; - is standard input
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// The Gateway that takes the controller's place
        #[arg(long, value_name = "NAMESPACE/NAME", value_parser = namespaced)]
        gateway: Option<(String, String)>,
    },
}

impl Import {
    pub fn run(self) -> anyhow::Result<()> {
        let Self::IngressNginx { files, gateway } = self;
        let mut objects = Vec::new();
        for path in files {
            let text = match path.to_str() {
                Some("-") => io::read_to_string(io::stdin()),
                _ => std::fs::read_to_string(&path),
            };
            let read = text
                .map_err(Into::into)
                .and_then(|text| ingress_nginx::objects(&text));
            objects.extend(read.with_context(|| format!("cannot read {}", path.display()))?);
        }
        let gateway = gateway
            .as_ref()
            .map(|(namespace, name)| (&**namespace, &**name));
        let import =
            ingress_nginx::import(&objects, gateway, &redan_config::rule_sets::installed()?)?;
        for note in &import.notes {
            tell(format_args!("note: {}", printable(note)));
        }
        anyhow::ensure!(
            !import.policies.is_empty(),
            "ModSecurity is on for none of these, so there is nothing to import"
        );
        emit(stream(&import.policies)?.trim_end())
    }
}

fn namespaced(text: &str) -> Result<(String, String), &'static str> {
    let parts = text
        .trim()
        .split_once('/')
        .filter(|(a, b)| !a.is_empty() && !b.is_empty());
    (parts.map(|(namespace, name)| (namespace.to_owned(), name.to_owned())))
        .ok_or("write it like infra/public")
}
