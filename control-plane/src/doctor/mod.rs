//! `redan doctor`: whether this machine can serve this file. It changes nothing.

mod certificates;
mod envoy;
mod machine;
mod ports;
mod report;
mod upstreams;

use std::path::Path;

use redan_config::draft::Draft;
use redan_config::text::{counted, shell_word};
use redan_config::{Config, Inputs, RuleCompiler};

use crate::admin::status::Status;
use crate::supervisor::Binary;
use report::{Check, Finding, Report};

/// `running` asks the file's admin port, and is awaited only if a port cannot be had.
pub async fn examine(
    path: &Path,
    binary: anyhow::Result<Binary>,
    running: impl Future<Output = Option<Status>>,
) -> Report {
    let draft = Draft::read(path).ok();
    let mut findings = vec![configuration(path)];
    let of_file = async {
        let Some(draft) = &draft else {
            return Vec::new();
        };
        let (ports, upstreams) = tokio::join!(
            ports::examine(draft, path, running),
            upstreams::examine(draft)
        );
        [ports, certificates::examine(draft), upstreams].concat()
    };
    let file = draft.as_ref().map(|draft| &draft.file);
    let runtime = file
        .map(|file| file.server.filter_runtime)
        .unwrap_or_default();
    let (mut envoy, of_file) = tokio::join!(envoy::examine(binary, runtime), of_file);
    if file.is_some_and(|file| !file.is_gateway()) {
        // Only `redan serve` takes such a file, and it starts no Envoy.
        envoy.iter_mut().for_each(Finding::tolerate);
    }
    findings.extend([envoy, machine::examine(file), of_file].concat());
    Report::new(findings)
}

fn configuration(path: &Path) -> Finding {
    let (check, shown) = (Check::Config, path.display());
    let flag = format!("--config={}", shell_word(&path.to_string_lossy()));
    match Config::load(path, &mut Inputs::default(), &mut RuleCompiler::default()) {
        Ok(config) if config.warnings.is_empty() => check.fine(format!("{shown} is valid")),
        Ok(config) => check.warning(
            format!("{shown} is valid, with {}", counted(config.warnings.len() as u64, "warning")),
            format!("Read them with `redan check {flag}`."),
        ),
        Err(_) if path.try_exists().is_ok_and(|exists| !exists) => check.failure(
            format!("there is no {shown}, so only the machine is checked"),
            "Name your file with --config, or write one with `redan init`.",
        ),
        Err(fault) => check.failure(
            fault.to_string().lines().next().unwrap_or_default(),
            format!("`redan check {flag}` shows the place. Mend it and ask again, since a part with a fault is not examined."),
        ),
    }
}
