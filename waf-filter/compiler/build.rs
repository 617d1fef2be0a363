//! Gathers the signatures and the presets into JSON, which spares the filter a TOML parser, and
//! fingerprints the code that gives a stored plan its meaning.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

use sha2::{Digest, Sha256};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);

    let mut documents = Vec::new();
    for file in files(Path::new("../signatures"), "toml")? {
        let text = fs::read_to_string(&file)?;
        let mut document: toml::Table =
            (text.parse()).map_err(|error| format!("{}: {error}", file.display()))?;
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let starts = (1..)
            .zip(text.lines())
            .filter(|(_, line)| *line == "[[signature]]");
        let lines: Vec<i64> = starts.map(|(number, _)| number).collect();
        document.insert("name".into(), name.as_ref().into());
        document.insert("lines".into(), lines.into());
        documents.push(document);
    }
    fs::write(out.join("signatures.json"), serde_json::to_vec(&documents)?)?;

    let mut presets = Vec::new();
    for file in files(Path::new("../presets"), "toml")? {
        let mut preset: toml::Table = (fs::read_to_string(&file)?.parse())
            .map_err(|error| format!("{}: {error}", file.display()))?;
        let name = file.file_stem().unwrap_or_default().to_string_lossy();
        preset.insert("name".into(), name.as_ref().into());
        presets.push(preset);
    }
    fs::write(out.join("presets.json"), serde_json::to_vec(&presets)?)?;

    let mut hash = Sha256::new();
    for folder in ["../engine/src", "../../envoy/routing/src"] {
        for file in files(Path::new(folder), "rs")? {
            hash.update(fs::read(file)?);
        }
    }
    fs::write(out.join("engine.sha256"), hash.finalize())?;
    Ok(())
}

/// The files below `folder` with this extension, in order of name.
fn files(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    println!("cargo::rerun-if-changed={}", folder.display());
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            found.extend(files(&path, extension)?);
        } else if path.extension().is_some_and(|own| own == extension) {
            found.push(path);
        }
    }
    found.sort();
    Ok(found)
}
