//! A Core Rule Set on disk, and the same settings for it in each engine's terms.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use redan_compiler::{Mode, Profile};
use tempfile::TempDir;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Enforcement {
    Blocking,
    DetectionOnly,
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub paranoia: u32,
    pub enforcement: Enforcement,
}

impl Settings {
    pub const fn blocking(paranoia: u32) -> Self {
        Self {
            paranoia,
            enforcement: Enforcement::Blocking,
        }
    }

    pub const fn detecting(paranoia: u32) -> Self {
        Self {
            paranoia,
            enforcement: Enforcement::DetectionOnly,
        }
    }

    fn directive(self) -> &'static str {
        match self.enforcement {
            Enforcement::Blocking => "SecRuleEngine On",
            Enforcement::DetectionOnly => "SecRuleEngine DetectionOnly",
        }
    }
}

pub struct Crs {
    setup: PathBuf,
    rules: PathBuf,
    paranoia_variable: &'static str,
    /// Holds `engine.conf`.
    scratch: TempDir,
}

impl Crs {
    /// Version 4, as its release archive unpacks.
    pub fn version_4(folder: &Path) -> Result<Self> {
        Self::new(
            &folder.join("crs-setup.conf.example"),
            &folder.join("rules"),
            "blocking_paranoia_level",
        )
    }

    /// Version 4 from `REDAN_CRS_DIR`.
    pub fn from_environment() -> Result<Self> {
        let folder = env::var_os("REDAN_CRS_DIR").context("REDAN_CRS_DIR is not set")?;
        Self::version_4(folder.as_ref())
    }

    /// Version 3, from Debian's package `modsecurity-crs`.
    pub fn debian() -> Result<Self> {
        Self::new(
            "/etc/modsecurity/crs/crs-setup.conf".as_ref(),
            "/usr/share/modsecurity-crs/rules".as_ref(),
            "paranoia_level",
        )
    }

    fn new(setup: &Path, rules: &Path, paranoia_variable: &'static str) -> Result<Self> {
        let find = |path: &Path| fs::canonicalize(path).context(path.display().to_string());
        let scratch = TempDir::new()?;
        let engine = scratch.path().join("engine.conf");
        fs::write(engine, include_str!("engine.conf"))?;
        Ok(Self {
            setup: find(setup)?,
            rules: find(rules)?,
            paranoia_variable,
            scratch,
        })
    }

    /// A copy in which `edit` has changed each rule file.
    pub fn edited(&self, edit: impl Fn(&str) -> String) -> Result<Self> {
        let mut copy = Self::new(&self.setup, &self.rules, self.paranoia_variable)?;
        copy.rules = copy.scratch.path().join("rules");
        fs::create_dir(&copy.rules)?;
        for (name, text) in self.read("conf")? {
            fs::write(copy.rules.join(name), edit(&text))?;
        }
        for (name, text) in self.read("data")? {
            fs::write(copy.rules.join(name), text)?;
        }
        Ok(copy)
    }

    /// The names and texts of the files with this extension, in order.
    pub fn read(&self, extension: &str) -> Result<Vec<(String, String)>> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.rules)? {
            let entry = entry?;
            if entry.path().extension() == Some(extension.as_ref()) {
                let name = entry.file_name().to_string_lossy().into_owned();
                files.push((name, fs::read_to_string(entry.path())?));
            }
        }
        files.sort();
        Ok(files)
    }

    /// The absolute paths and globs to load, in order.
    pub fn paths(&self) -> Vec<String> {
        let engine = self.scratch.path().join("engine.conf");
        [&engine, &self.setup, &self.rules.join("*.conf")]
            .map(|path| path.display().to_string())
            .into()
    }

    pub fn profile(&self, settings: Settings) -> Profile {
        Profile {
            mode: Mode::Off,
            rules: self.paths(),
            directives: vec![settings.directive().to_owned()],
            paranoia_level: Some(settings.paranoia),
            ..Profile::default()
        }
    }

    /// ModSecurity's equivalent of [`Self::profile`].
    pub fn seclang(&self, settings: Settings) -> String {
        let mut text = format!(
            "SecAction \"id:3,phase:1,pass,nolog,setvar:tx.{}={}\"\n",
            self.paranoia_variable, settings.paranoia
        );
        for path in self.paths() {
            text += &format!("Include {path}\n");
        }
        text + settings.directive() + "\n"
    }
}
