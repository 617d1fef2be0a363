//! Where `redan rules install` puts the Core Rule Set, and where paths such as `@owasp_crs` lead.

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
