//! Where rule files come from.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::{fs, io};

use redan_engine::wildcard::glob;

use crate::crs;

/// Paths are as users wrote them, with `/` between their parts.
pub trait Files {
    fn read(&mut self, path: &str) -> io::Result<String>;
    /// The names of a folder's entries. `""` is the folder that relative paths start from.
    fn list(&mut self, folder: &str) -> io::Result<Vec<String>>;
}

/// Files on disk, with relative paths starting here.
pub struct Folder(pub PathBuf);

impl Files for Folder {
    fn read(&mut self, path: &str) -> io::Result<String> {
        fs::read_to_string(self.0.join(path))
    }

    fn list(&mut self, folder: &str) -> io::Result<Vec<String>> {
        let entries = fs::read_dir(self.0.join(folder).join("."))?;
        entries
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect()
    }
}

/// Files by their paths.
pub(crate) type Texts = BTreeMap<String, String>;

/// The policy's own `files`, and beyond them another source, of which it keeps what was read.
pub(crate) struct Gathered<'a> {
    pub texts: Texts,
    pub beyond: Option<&'a mut dyn Files>,
}

impl Gathered<'_> {
    pub fn read(&mut self, path: &str) -> io::Result<&str> {
        if let Some(text) = crs::built_in(path) {
            return Ok(text);
        }
        if let Some(beyond) = self
            .beyond
            .as_mut()
            .filter(|_| !self.texts.contains_key(path))
        {
            self.texts.insert(path.to_owned(), beyond.read(path)?);
        }
        let text = self.texts.get(path).ok_or(io::ErrorKind::NotFound)?;
        Ok(redan_http::str_without_bom(text))
    }

    /// The paths that `pattern` names, in order. As in a shell, `*` matches no leading dot.
    pub fn expand(&mut self, pattern: &str) -> Vec<String> {
        let Some(star) = pattern.find('*') else {
            return vec![pattern.to_owned()];
        };
        let (start, _) = pattern.split_at(star);
        let (folder, rest) = pattern.split_at(start.rfind('/').map_or(0, |slash| slash + 1));
        let (step, below) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let own = self
            .texts
            .keys()
            .filter_map(|path| path.strip_prefix(folder)?.split('/').next());
        let mut names: BTreeSet<String> = own.map(String::from).collect();
        if let Some(beyond) = &mut self.beyond {
            let bare = folder.strip_suffix('/').filter(|bare| !bare.is_empty());
            // A folder that cannot be listed matches nothing, which the caller reports.
            names.extend(beyond.list(bare.unwrap_or(folder)).unwrap_or_default());
        }
        names.retain(|name| glob(step, name) && !name.starts_with('.') && !name.contains('*'));
        let paths = names
            .iter()
            .flat_map(|name| self.expand(&format!("{folder}{name}{below}")));
        let mut paths: Vec<_> = paths.collect();
        if !below.is_empty() {
            paths.retain(|path| self.read(path).err().is_none_or(|e| !is_absent(&e)));
        }
        paths
    }
}

pub(crate) fn is_absent(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
    )
}

/// Where `path` is, when the file `from` names it.
pub(crate) fn beside(from: &str, path: &str) -> String {
    let is_absolute =
        path.starts_with('/') || crs::is_installed_path(path) || crs::built_in(path).is_some();
    match from.rsplit_once('/') {
        Some((folder, _)) if !is_absolute => format!("{folder}/{path}"),
        _ => path.to_owned(),
    }
}
