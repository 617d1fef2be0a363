//! Builds the filters for Wasm and as a dynamic module, so that a plain `cargo build` or
//! `cargo install` embeds them.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const WASM: &str = "wasm32-unknown-unknown";
const WASM_PACKAGES: [&str; 6] = [
    "redan-waf",
    "redan-waf-precompiled",
    "redan-cache",
    "redan-site",
    "redan-connections",
    "redan-clients",
];
/// Names the dynamic module's Cargo profile, or is `none` to leave that module out.
const NATIVE_PROFILE: &str = "REDAN_NATIVE_PROFILE";
/// What decides on the modules, besides their sources.
const SETTINGS: [&str; 3] = ["Cargo.toml", "Cargo.lock", ".cargo/config.toml"];

fn main() -> Result<()> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../..");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for source in SETTINGS {
        println!("cargo::rerun-if-changed={}", root.join(source).display());
    }
    println!("cargo::rerun-if-env-changed={NATIVE_PROFILE}");
    let profile = env::var(NATIVE_PROFILE).unwrap_or(match &*env::var("PROFILE")? {
        "release" => "native".to_owned(),
        _ => "native-quick".to_owned(),
    });

    // OUT_DIR is <target>/<profile>/build/<package>/out. Folders beside the profiles serve them all,
    // and are outside the lock that the calling cargo holds.
    let targets = out.ancestors().nth(4).unwrap_or(&out);
    let (wasm_dir, native_dir) = (targets.join("modules"), targets.join("native-module"));
    let target = env::var("TARGET")?;
    let mut wasm = start(&root, &WASM_PACKAGES, ("wasm", WASM), &wasm_dir)?;
    let native = (profile != "none")
        .then(|| start(&root, &["redan-native"], (&profile, &target), &native_dir)?.wait());
    if !wasm.wait()?.success() {
        let help = format!("if the target is missing, run `rustup target add {WASM}`");
        return Err(format!("building the filters failed; {help}").into());
    }
    for package in WASM_PACKAGES {
        let module = package.replace('-', "_") + ".wasm";
        let built = wasm_dir.join(WASM).join("wasm").join(&module);
        take(&built, &out.join(module), targets)?;
    }

    let embedded = out.join("native");
    match native.transpose()? {
        None => Ok(fs::write(embedded, [])?),
        Some(status) if status.success() => {
            let suffix = if target.contains("apple") {
                "dylib"
            } else {
                "so"
            };
            let built = native_dir.join(format!("{target}/{profile}/libredan_native.{suffix}"));
            take(&built, &embedded, targets)
        }
        Some(_) => {
            let help = format!("set {NATIVE_PROFILE}=none to go without it");
            Err(format!("building the dynamic module failed; {help}").into())
        }
    }
}

fn start(
    root: &Path,
    packages: &[&str],
    (profile, target): (&str, &str),
    target_dir: &Path,
) -> std::io::Result<Child> {
    Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
        .current_dir(root)
        .args(["build", "--profile", profile, "--target", target])
        .args(packages.iter().flat_map(|package| ["--package", package]))
        .arg("--target-dir")
        .arg(target_dir)
        // The caller's flags are for its own build, and would hide `.cargo/config.toml`.
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .env_remove("RUSTFLAGS")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        // An incremental build inlines less, so its modules are larger and slower.
        .env_remove("CARGO_INCREMENTAL")
        .spawn()
}

/// Copies a module, and has Cargo watch its sources.
fn take(built: &Path, to: &Path, targets: &Path) -> Result<()> {
    fs::copy(built, to)?;
    // Cargo lists what went into it, as a rule for `make`. An edited test is not among that.
    let rule = fs::read_to_string(built.with_extension("d"))?.replace("\\ ", "\0");
    for source in rule.split_whitespace().skip(1) {
        let source = PathBuf::from(source.replace('\0', " "));
        // Generated files are newer than this run's start, and would make every build repeat it.
        if !source.starts_with(targets) {
            let manifests = source.ancestors().map(|folder| folder.join("Cargo.toml"));
            let manifest = manifests.filter(|file| file.exists()).take(1);
            for file in manifest.chain([source.clone()]) {
                println!("cargo::rerun-if-changed={}", file.display());
            }
        }
    }
    Ok(())
}
