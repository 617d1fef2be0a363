//! Where `redan rules install` puts the Core Rule Set, and where paths such as `@owasp_crs` lead.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, io};

use redan_compiler::{Files, Folder, crs};

const VARIABLE: &str = "REDAN_RULES_DIR";
const SYSTEM: &str = "/usr/local/share/redan/rules";

fn path_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable)
        .filter(|path| !path.is_empty())
        .map(PathBuf::from)
}

fn users_folder() -> Option<PathBuf> {
    let data = path_in("XDG_DATA_HOME").or_else(|| Some(path_in("HOME")?.join(".local/share")));
    Some(data?.join("redan/rules"))
}

/// Where to install. What root installs is for all users, and so for a service too.
pub fn destination(is_root: bool) -> PathBuf {
    let own = || users_folder().filter(|_| !is_root);
    path_in(VARIABLE).or_else(own).unwrap_or(SYSTEM.into())
}

/// Where a rule file is that a configuration in `folder` names.
pub(crate) fn locate(folder: &Path, path: &str) -> PathBuf {
    let Some(name) = path
        .strip_prefix('@')
        .filter(|_| crs::is_installed_path(path))
    else {
        return folder.join(path);
    };
    let first = name
        .split('/')
        .take(if path.starts_with(crs::PLUGIN_FOLDER) {
            2
        } else {
            1
        });
    let set = PathBuf::from_iter(first);
    let system = Path::new(SYSTEM);
    let own =
        || users_folder().filter(|own| own.join(&set).exists() || !system.join(&set).exists());
    (path_in(VARIABLE).or_else(own).unwrap_or(system.into())).join(name)
}

/// All that is installed, by the paths that rules use. It is empty before `redan rules install`.
pub fn installed() -> io::Result<BTreeMap<String, String>> {
    let mut files = RuleFolder(PathBuf::new());
    let plugins = crs::PLUGINS.map(|name| format!("{}/{name}", crs::PLUGIN_FOLDER));
    let mut paths = vec![crs::SETUP.to_owned()];
    for folder in plugins.iter().map(String::as_str).chain([crs::RULES]) {
        let names = files.list(folder).unwrap_or_default();
        paths.extend(names.iter().map(|name| format!("{folder}/{name}")));
    }
    paths.retain(|path| locate(&files.0, path).is_file());
    let read = |path: String| files.read(&path).map(|text| (path, text));
    paths.into_iter().map(read).collect()
}

/// The rule files of a configuration in this folder.
pub struct RuleFolder(pub PathBuf);

impl Files for RuleFolder {
    fn read(&mut self, path: &str) -> io::Result<String> {
        std::fs::read_to_string(locate(&self.0, path))
    }

    fn list(&mut self, folder: &str) -> io::Result<Vec<String>> {
        Folder(locate(&self.0, folder)).list("")
    }
}
