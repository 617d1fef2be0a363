//! Finding an Envoy that can run the filters.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{anyhow, bail, ensure};

/// Earlier versions ignore a route's body buffer limit.
const OLDEST: (u32, u32) = (1, 37);
/// Earlier versions do not tell a module that a client reads slowly.
const OLDEST_FOR_NATIVE: (u32, u32) = (1, 38);

const REMEDY: &str = "Install Envoy 1.37 or later with the V8 Wasm runtime, as in the official \
    releases (https://github.com/envoyproxy/envoy/releases). Then put it on PATH, or name it with \
    --envoy or REDAN_ENVOY.";

#[derive(Clone)]
pub struct Binary {
    path: PathBuf,
    pub version: (u32, u32),
    pub is_fips: bool,
}

impl Binary {
    /// Ends every error about an Envoy.
    pub const REMEDY: &str = REMEDY;

    /// Checks the Envoy that the user chose, or else the one on PATH.
    pub fn find(chosen: Option<PathBuf>) -> anyhow::Result<Self> {
        let path = chosen.unwrap_or_else(|| "envoy".into());
        let shown = path.display();
        let output = Command::new(&path)
            .arg("--version")
            .stdin(Stdio::null())
            .output();
        let output = output.map_err(|error| match error.kind() {
            ErrorKind::NotFound => anyhow!("Envoy was not found (looked for `{shown}`).\n{REMEDY}"),
            _ => anyhow!("cannot run Envoy at {shown}: {error}.\n{REMEDY}"),
        })?;
        let printed = String::from_utf8_lossy(&output.stdout);
        // The last part is the TLS library, such as `BoringSSL-FIPS`.
        let is_fips = printed
            .rsplit('/')
            .next()
            .is_some_and(|own| own.contains("FIPS"));
        match version(&printed) {
            Some(version) if version >= OLDEST => Ok(Self {
                path,
                version,
                is_fips,
            }),
            Some((major, minor)) => bail!("Envoy {major}.{minor} at {shown} is too old.\n{REMEDY}"),
            None => {
                let stderr = String::from_utf8_lossy(&output.stderr);
                bail!("`{shown} --version` printed no Envoy version.\n{stderr}{REMEDY}")
            }
        }
    }

    /// Envoys can take over from each other if this is the same. `None` where none can.
    pub fn hot_restart_version(&self) -> Option<String> {
        // Envoy keeps its locks there.
        tempfile::tempfile_in("/dev/shm").ok()?;
        let output = Command::new(&self.path)
            .arg("--hot-restart-version")
            .output()
            .ok()?;
        // Warnings may come before it, such as of cgroups that it cannot read.
        let said = String::from_utf8(output.stderr).ok()?;
        (said
            .lines()
            .find(|line| line.starts_with(|c: char| c.is_ascii_digit())))
        .map(str::to_owned)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn expect_dynamic_modules(&self) -> anyhow::Result<()> {
        let ((major, minor), path) = (self.version, self.path.display());
        ensure!(
            self.version >= OLDEST_FOR_NATIVE,
            "`filter_runtime = \"native\"` needs Envoy 1.38 or later, and {path} is {major}.{minor}"
        );
        Ok(())
    }

    /// `--version` does not list runtimes. Envoy does when it connects.
    pub(super) fn lacks_v8(&self) -> anyhow::Error {
        anyhow!(
            "Envoy at {} was built without V8.\n{REMEDY}",
            self.path.display()
        )
    }
}

/// Reads `envoy  version: COMMIT/1.40.2/Clean/RELEASE/BoringSSL`.
fn version(output: &str) -> Option<(u32, u32)> {
    let (_, build) = output.split_once("version: ")?;
    let mut numbers = build.split('/').nth(1)?.split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}
