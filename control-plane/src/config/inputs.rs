//! The files that a configuration was made from.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Paths, each with its state at the time it was read. Whatever is read through this is watched.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inputs(BTreeMap<PathBuf, Option<Stamp>>);

/// Differs after any write, rename, change of permissions or swap of a link on the way.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Stamp {
    inode: (u64, u64),
    changed: (i64, i64),
    size: u64,
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let file = fs::metadata(path)
            .ok()
            .filter(|f| f.is_file() || f.is_dir())?;
        Some(Self {
            inode: (file.dev(), file.ino()),
            changed: (file.ctime(), file.ctime_nsec()),
            size: file.size(),
        })
    }
}

impl Inputs {
    /// Adds a path, which need not exist. A folder changes when an entry comes or goes.
    pub fn watch(&mut self, path: &Path) {
        self.0
            .entry(path.to_owned())
            .or_insert_with(|| Stamp::of(path));
    }

    /// Reads a text file, without its byte-order mark.
    pub fn read(&mut self, path: &Path) -> io::Result<String> {
        self.watch(path);
        let text = fs::read_to_string(path)?;
        Ok(text.trim_start_matches('\u{feff}').to_owned())
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.keys().map(PathBuf::as_path)
    }

    /// The same paths as they are now.
    pub fn restamped(&self) -> Self {
        let mut now = Self::default();
        self.paths().for_each(|path| now.watch(path));
        now
    }
}
