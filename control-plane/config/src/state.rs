//! The state folder.

use std::env;
use std::path::{Component, Path, PathBuf};

use crate::diagnostic::{Fault, at};
use crate::schema;

const BESIDE_THE_FILE: &str = "redan-state";
/// SQLite's own files beside it have this in their names too.
pub const STORE_FILE: &str = "redan.sqlite";

pub(super) fn folder(file: &schema::File, base: &Path) -> Result<PathBuf, Fault> {
    let written = file.server.state_dir.as_deref();
    let fault = |message: String| Fault::new(at!["server", "state_dir"], message);
    if written.is_some_and(|path| path.as_os_str().is_empty()) {
        return Err(fault("`state_dir` is empty".into()).help("name a folder, or leave it out"));
    }
    // systemd sets this for `StateDirectory=`, as a list.
    let granted = env::var_os("STATE_DIRECTORY").filter(|list| !list.is_empty());
    let folder = match written {
        Some(path) => base.join(path),
        None => (granted.and_then(|list| env::split_paths(&list).next()))
            .unwrap_or_else(|| base.join(BESIDE_THE_FILE)),
    };
    if written.is_none() && file.acme.is_none() {
        return Ok(folder);
    }
    let (real, shown) = (resolved(&folder), folder.display());
    if real.is_file() {
        return Err(fault(format!("the state folder {shown} is a file")));
    }
    for (index, route) in file.route.iter().enumerate() {
        let root = route.root.as_ref().map(|root| resolved(&base.join(root)));
        if root.is_some_and(|root| real.starts_with(&root) || root.starts_with(real.join("acme"))) {
            let message = format!("this route would serve the private keys in {shown}");
            return Err(Fault::new(at!["route", index, "root"], message)
                .help("set `state_dir` in [server] to a folder outside every site"));
        }
    }
    Ok(folder)
}

/// Files in one folder have one state folder by default, and are not one instance for that.
pub(super) fn store_file(folder: &Path, config: &Path) -> PathBuf {
    let is_default = folder == config.with_file_name(BESIDE_THE_FILE);
    match config
        .file_stem()
        .filter(|stem| is_default && *stem != "redan")
    {
        Some(stem) => folder.join(format!("{}.{STORE_FILE}", stem.display())),
        None => folder.join(STORE_FILE),
    }
}

/// Where a path leads, or will once its missing folders are made.
fn resolved(path: &Path) -> PathBuf {
    let mut real = env::current_dir().unwrap_or_default();
    for step in path.components() {
        match step {
            Component::ParentDir => _ = real.pop(),
            step => real.push(step),
        }
        real = real.canonicalize().unwrap_or(real);
    }
    real
}
