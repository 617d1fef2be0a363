//! Envoy's version and whether it can run the filters.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, bail};
use redan_config::FilterRuntime;
use redan_translate::Library;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::time::timeout;

use super::{Check, Finding};
use crate::supervisor::{Binary, subordinate};

const START: Duration = Duration::from_secs(30);

pub async fn examine(binary: anyhow::Result<Binary>, runtime: FilterRuntime) -> Vec<Finding> {
    let binary = match binary {
        Ok(binary) => binary,
        Err(error) => {
            let cause = error.to_string().replace(Binary::REMEDY, "");
            return vec![Check::Envoy.failure(cause.trim().trim_end_matches('.'), Binary::REMEDY)];
        }
    };
    let ((major, minor), path) = (binary.version, binary.path().display());
    let build = if binary.is_fips {
        "a FIPS build"
    } else {
        "not a FIPS build"
    };
    let runtime = match runtime {
        FilterRuntime::Wasm => examine_v8(&binary).await,
        FilterRuntime::Native => match binary.expect_dynamic_modules().and(Library::bytes()) {
            Ok(_) => Check::Runtime.fine("Envoy takes the dynamic module, which runs the filters"),
            Err(error) => Check::Runtime.failure(
                error.to_string(),
                "Or take `filter_runtime` out of [server].",
            ),
        },
    };
    vec![
        Check::Envoy.fine(format!("Envoy {major}.{minor} at {path}, {build}")),
        runtime,
    ]
}

async fn examine_v8(binary: &Binary) -> Finding {
    let found = timeout(START, has_v8(binary)).await;
    match found.context("it did not start in time").flatten() {
        Ok(true) => Check::Runtime.fine("Envoy has V8, which runs the filters"),
        Ok(false) => Check::Runtime.failure("Envoy was built without V8", Binary::REMEDY),
        Err(error) => {
            Check::Runtime.failure(format!("Envoy cannot be tried: {error:#}"), Binary::REMEDY)
        }
    }
}

/// Envoy lists its extensions only when it really starts; `--mode validate` accepts any runtime.
/// With an empty configuration it opens no socket.
async fn has_v8(binary: &Binary) -> anyhow::Result<bool> {
    let mut command = Command::new(binary.path());
    command
        .args([
            "--config-yaml",
            "{}",
            "--disable-hot-restart",
            "--concurrency",
            "1",
        ])
        .args(["--log-level", "info", "--log-format", "%v"])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    subordinate(&mut command);
    let mut child = command.spawn()?;
    let mut log = BufReader::new(child.stderr.take().context("it has no log")?).lines();
    let mut last = String::new();
    while let Some(line) = log.next_line().await? {
        let listed = line.trim_start().starts_with("envoy.wasm.runtime:");
        if listed || line.contains("starting main dispatch loop") {
            child.kill().await?;
            return Ok(line.contains("envoy.wasm.runtime.v8"));
        }
        last = line;
    }
    bail!("it ended ({}) after `{last}`", child.wait().await?)
}
