//! The files that a configuration was made from.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use redan_http::without_bom;

/// Paths, each with its state at the time it was read. Whatever is read through this is watched.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inputs {
    named: BTreeMap<PathBuf, Option<Stamp>>,
    /// What is inside the roots of static sites, which can be tens of thousands of paths.
    in_sites: Vec<(PathBuf, Option<Stamp>)>,
}

/// Differs after any write, rename, change of permissions or swap of a link on the way.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Stamp {
    inode: (u64, u64),
    changed: (i64, i64),
    size: u64,
    is_folder: bool,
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
            is_folder: file.is_dir(),
        })
    }
}

impl Inputs {
    /// Adds a path, which need not exist. A folder changes when an entry comes or goes.
    pub fn watch(&mut self, path: &Path) {
        self.named
            .entry(path.to_owned())
            .or_insert_with(|| Stamp::of(path));
    }

    /// Adds a file, folder or link of a static site.
    pub fn watch_in_site(&mut self, path: &Path) {
        self.in_sites.push((path.to_owned(), Stamp::of(path)));
    }

    /// Reads a text file, without its byte-order mark.
    pub fn read(&mut self, path: &Path) -> io::Result<String> {
        self.watch(path);
        io::read_to_string(without_bom(&fs::read(path)?))
    }

    /// All but what is inside sites.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.named.keys().map(PathBuf::as_path)
    }

    /// What is inside sites, and whether each is a folder.
    pub fn site_paths(&self) -> impl Iterator<Item = (&Path, bool)> {
        let is_folder = |stamp: &Option<Stamp>| stamp.as_ref().is_some_and(|s| s.is_folder);
        (self.in_sites.iter()).map(move |(path, stamp)| (path.as_path(), is_folder(stamp)))
    }

    /// Looks at no more than `count` paths inside sites, from position `start`, and at all others.
    pub fn differ(&self, start: usize, count: usize) -> bool {
        let (before, after) = self.in_sites.split_at(start % self.in_sites.len().max(1));
        let in_sites = after.iter().chain(before).take(count);
        let mut all = (self.named.iter()).chain(in_sites.map(|(path, stamp)| (path, stamp)));
        all.any(|(path, stamp)| Stamp::of(path) != *stamp)
    }

    /// The same paths as they are now.
    pub fn restamped(&self) -> Self {
        let mut now = Self::default();
        self.paths().for_each(|path| now.watch(path));
        self.site_paths()
            .for_each(|(path, _)| now.watch_in_site(path));
        now
    }
}
