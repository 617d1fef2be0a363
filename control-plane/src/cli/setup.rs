//! `redan init` and `redan doctor`.

use std::net::SocketAddr;
use std::process::ExitCode;

use anyhow::ensure;
use clap::Args;
use clap::error::ErrorKind;
use redan_config::address::parse_listen_address;
use serde_json::json;

use super::instance::Instance;
use super::{ConfigFile, Envoy, Output};
use crate::doctor;
use crate::init::{self, Application, Existing, Files, Plan, PresetChoice, Waf, Wizard};

#[derive(Args)]
pub struct Init {
    #[command(flatten)]
    file: ConfigFile,
    /// Ask nothing, and take the defaults
    #[arg(short, long, requires = "upstream")]
    yes: bool,
    /// A name under which clients reach the site; may be repeated [default: localhost]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = init::parse_hostname)]
    hostname: Vec<String>,
    /// An application; may be repeated. A NAME with a dot is a host of its own. Of the others, the first
    /// gets every path, and each further one /NAME/
    #[arg(long, value_name = "NAME=ADDRESS", value_parser = Application::parse)]
    upstream: Vec<Application>,
    /// What an application is, such as wordpress or git=gitea; may be repeated. Without a NAME, the first
    #[arg(long, value_name = "[NAME=]PRESET", value_delimiter = ',', value_parser = PresetChoice::parse)]
    preset: Vec<PresetChoice>,
    /// Also take TLS 1.2, which older clients and some webhooks need
    #[arg(long)]
    tls12: bool,
    /// Where to take HTTP, which only redirects [default: 127.0.0.1:8080]
    #[arg(long, value_name = "ADDRESS", value_parser = parse_listen_address)]
    listen_http: Option<SocketAddr>,
    /// Where to take HTTPS; `:443` means every interface [default: 127.0.0.1:8443]
    #[arg(long, value_name = "ADDRESS", value_parser = parse_listen_address)]
    listen_https: Option<SocketAddr>,
    /// What the WAF does about an attack [default: shadow]
    #[arg(long, value_name = "ACTION", ignore_case = true)]
    waf: Option<Waf>,
    /// Replace files that exist
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    output: Output,
}

impl Init {
    pub fn run(self) -> anyhow::Result<()> {
        let wrong = |cause| clap::Error::raw(ErrorKind::ValueValidation, format!("{cause}\n"));
        let mut plan = Plan {
            hostnames: self.hostname,
            presets: self.preset,
            takes_tls12: self.tls12.then_some(true),
            http: self.listen_http,
            https: self.listen_https,
            waf: self.waf,
            applications: self.upstream,
        };
        plan.check().map_err(wrong)?;
        let files = Files::beside(&self.file.config);
        let mut wizard = (!self.yes).then(Wizard::default);
        let existing = match files.in_the_way()? {
            None => Existing::Keep,
            Some(_) if self.force => Existing::Replace,
            Some(names) => {
                let question = format!("Replace {names}?");
                let agreed = wizard.as_mut().map(|wizard| wizard.confirm(&question));
                ensure!(
                    agreed.transpose()? == Some(true),
                    "nothing was written, to keep {names}; add --force, or give --config in another folder"
                );
                Existing::Replace
            }
        };
        if let Some(wizard) = &mut wizard {
            wizard.complete(&mut plan)?;
        }
        plan.check_presets().map_err(wrong)?;
        let site = plan.settle();
        files.write(&site.configuration(), &site.certificate()?, existing)?;
        let [key, cert, config] = files.shown();
        let json = json!({"config": config, "cert_path": cert, "key_path": key, "url": site.url()});
        self.output.print(&json, &site.next_steps(&files))
    }
}

#[derive(Args)]
pub struct Doctor {
    #[command(flatten)]
    file: ConfigFile,
    #[command(flatten)]
    envoy: Envoy,
    #[command(flatten)]
    output: Output,
}

impl Doctor {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let path = &self.file.config;
        let running = async { Some(Instance::of_file(path).find().await.ok()?.status) };
        let report = doctor::examine(path, self.envoy.find(), running).await;
        self.output.print(&report, &report.to_string())?;
        Ok(match report.failures {
            0 => ExitCode::SUCCESS,
            _ => ExitCode::FAILURE,
        })
    }
}
