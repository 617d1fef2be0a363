//! Reads the files of a site.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use redan_site_filter::INDEX_PAGE;
use rustix::fs::{Mode, OFlags};
use sha2::{Digest as _, Sha256};

use super::Digest;
use crate::{Inputs, STORE_FILE};

const MAX_BYTES: u64 = 128 << 20;
/// Files, folders and links. This also bounds a walk through links that lead to each other.
const MAX_ENTRIES: usize = 50_000;

/// What all sites of a configuration have used of the limits.
#[derive(Default)]
pub struct Allowance {
    bytes: u64,
    entries: usize,
}

/// The files of one site, read into memory.
#[derive(Default)]
pub struct Folder {
    /// By path below the root.
    pub files: BTreeMap<PathBuf, Content>,
    /// Of all names and contents.
    pub digest: Digest,
    /// What is not served, and why.
    pub skipped: Vec<(PathBuf, &'static str)>,
}

pub struct Content {
    pub bytes: Vec<u8>,
    pub digest: Digest,
}

impl Folder {
    /// `root` has no links in it, so a link that is switched meanwhile cannot mix two builds.
    pub fn read(root: &Path, inputs: &mut Inputs, used: &mut Allowance) -> anyhow::Result<Self> {
        ensure!(root.is_dir(), "it is not a folder");
        let mut walk = Walk {
            root,
            inputs,
            used,
            open: Vec::new(),
            found: Self::default(),
        };
        walk.folder(root, Path::new(""))?;
        let mut folder = walk.found;
        ensure!(!folder.files.is_empty(), "it has no files to serve");
        let mut hash = Sha256::new();
        for (name, content) in &folder.files {
            hash.update([name.as_os_str().as_bytes(), b"\0", &content.digest].concat());
        }
        folder.digest = hash.finalize().into();
        Ok(folder)
    }

    pub fn has_index_page(&self) -> bool {
        (self.files).contains_key(Path::new(OsStr::from_bytes(INDEX_PAGE)))
    }
}

struct Walk<'a> {
    root: &'a Path,
    inputs: &'a mut Inputs,
    used: &'a mut Allowance,
    /// The folders on the way to the current one.
    open: Vec<PathBuf>,
    found: Folder,
}

/// In each method, `path` is where something is on disk, and `name` where it is in the site.
impl Walk<'_> {
    fn folder(&mut self, path: &Path, name: &Path) -> anyhow::Result<()> {
        self.inputs.watch_in_site(path);
        let unreadable = || format!("cannot list {}", path.display());
        let mut entries = Vec::new();
        for entry in fs::read_dir(path).with_context(unreadable)? {
            self.used.entries += 1;
            ensure!(
                self.used.entries <= MAX_ENTRIES,
                "static sites may have {MAX_ENTRIES} files and folders in all, and there are more"
            );
            entries.push(entry.with_context(unreadable)?.file_name());
        }
        entries.sort();
        self.open.push(path.to_owned());
        for entry in entries {
            let name = name.join(&entry);
            if let Some(why) = self.entry(path.join(&entry), &name)? {
                self.found.skipped.push((name, why));
            }
        }
        self.open.pop();
        Ok(())
    }

    /// Returns the reason if the entry is skipped.
    fn entry(&mut self, mut path: PathBuf, name: &Path) -> anyhow::Result<Option<&'static str>> {
        if is_hidden(name) {
            return Ok(Some("a dotfile"));
        }
        if name.to_string_lossy().contains(STORE_FILE) {
            return Ok(Some("Redan's own store"));
        }
        if path.is_symlink() {
            self.inputs.watch_in_site(&path);
            let Ok(target) = path.canonicalize() else {
                return Ok(Some("a broken link"));
            };
            match target.strip_prefix(self.root).map(past_volume_folder) {
                Err(_) => return Ok(Some("a link out of the root")),
                Ok(inside) if is_hidden(inside) => return Ok(Some("a link to a dotfile")),
                Ok(_) => path = target,
            }
        }
        let unreadable = || format!("cannot read {}", name.display());
        let kind = fs::symlink_metadata(&path).with_context(unreadable)?;
        if kind.is_file() {
            self.file(&path, name)?;
        } else if !kind.is_dir() {
            return Ok(Some("not a regular file"));
        } else if self.open.contains(&path) {
            return Ok(Some("a loop of links"));
        } else {
            self.folder(&path, name)?;
        }
        Ok(None)
    }

    fn file(&mut self, path: &Path, name: &Path) -> anyhow::Result<()> {
        self.inputs.watch_in_site(path);
        let bytes = read_at_most(path, MAX_BYTES - self.used.bytes + 1)
            .with_context(|| format!("cannot read {}", name.display()))?;
        self.used.bytes += bytes.len() as u64;
        ensure!(
            self.used.bytes <= MAX_BYTES,
            "static sites may hold {} MiB of files in all, and {} goes past that",
            MAX_BYTES >> 20,
            name.display()
        );
        let digest = Sha256::digest(&bytes).into();
        (self.found.files).insert(name.to_owned(), Content { bytes, digest });
        Ok(())
    }
}

/// The flags matter if the file has just been replaced by a link or a FIFO.
fn read_at_most(path: &Path, limit: u64) -> std::io::Result<Vec<u8>> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let mut bytes = Vec::with_capacity(file.metadata()?.len().min(limit) as usize);
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// `.well-known` at the top is public by definition (RFC 8615).
fn is_hidden(name: &Path) -> bool {
    let name = name.strip_prefix(".well-known").unwrap_or(name);
    name.iter().any(|part| part.as_bytes().starts_with(b"."))
}

/// In a Kubernetes volume, every file is a link into a folder such as `..2026_01_31_12_00_00.1`.
fn past_volume_folder(target: &Path) -> &Path {
    let mut parts = target.iter();
    match (parts.next().map(OsStr::as_bytes), parts.as_path()) {
        (Some([b'.', b'.', b'0'..=b'9', ..]), rest) if rest != Path::new("") => rest,
        _ => target,
    }
}
