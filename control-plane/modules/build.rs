//! Builds the filters for Wasm, so that a plain `cargo build` or `cargo install` embeds them.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const TARGET: &str = "wasm32-unknown-unknown";
/// What decides on the modules, besides their sources.
const SETTINGS: [&str; 3] = ["Cargo.toml", "Cargo.lock", ".cargo/config.toml"];

fn main() -> Result<(), Box<dyn Error>> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../..");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for source in SETTINGS {
        println!("cargo::rerun-if-changed={}", root.join(source).display());
    }

    // OUT_DIR is <target>/<profile>/build/<package>/out. One folder beside the profiles serves
    // them all, and is outside the lock that the calling cargo holds.
    let target_dir = out.ancestors().nth(4).unwrap_or(&out).join("modules");
    let status = Command::new(env::var("CARGO")?)
        .current_dir(&root)
        .args(["build", "--profile", "wasm", "--target", TARGET])
        .args(["--package", "redan-waf", "--package", "redan-cache"])
        .args(["--package", "redan-site", "--package", "redan-connections"])
        .args(["--package", "redan-clients"])
        .arg("--target-dir")
        .arg(&target_dir)
        // The caller's flags are for the native target, and would hide `.cargo/config.toml`.
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .env_remove("RUSTFLAGS")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        // An incremental build inlines less, so its modules are larger and slower.
        .env_remove("CARGO_INCREMENTAL")
        .status()?;
    if !status.success() {
        return Err(format!(
            "building the filters failed; if the target is missing, run `rustup target add {TARGET}`"
        )
        .into());
    }

    for module in [
        "redan_waf.wasm",
        "redan_cache.wasm",
        "redan_site.wasm",
        "redan_connections.wasm",
        "redan_clients.wasm",
    ] {
        let built = target_dir.join(TARGET).join("wasm").join(module);
        fs::copy(&built, out.join(module))?;
        // Cargo lists what went into each, as a rule for `make`. An edited test is not among it.
        let rule = fs::read_to_string(built.with_extension("d"))?.replace("\\ ", "\0");
        for source in rule.split_whitespace().skip(1) {
            let source = PathBuf::from(source.replace('\0', " "));
            // Generated files are newer than this run's start, and would make every build repeat it.
            if !source.starts_with(&target_dir) {
                let manifests = source.ancestors().map(|folder| folder.join("Cargo.toml"));
                for file in manifests
                    .filter(|file| file.exists())
                    .take(1)
                    .chain([source.clone()])
                {
                    println!("cargo::rerun-if-changed={}", file.display());
                }
            }
        }
    }
    Ok(())
}
