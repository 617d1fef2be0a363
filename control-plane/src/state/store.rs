//! What outlives the process: named records, each of which is replaced whole or not at all.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

pub trait Record: Serialize + DeserializeOwned {
    /// Keeps the names of this type's records apart from others'.
    const KIND: &str;
    const VERSION: u32;
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    record: T,
}

/// Why a record that exists cannot be had. The text never quotes it, since it may hold a key.
#[derive(Debug)]
pub enum Unreadable {
    /// Nothing is lost by replacing it.
    Damaged(String),
    /// It may be sound: another release or another user wrote it.
    Foreign(String),
}

/// A record's name must be fit for a file's.
pub struct Store {
    folder: PathBuf,
}

impl Store {
    /// Touches nothing, so the folder need not exist until something is written.
    pub fn new(folder: &Path) -> Self {
        let folder = folder.to_owned();
        Self { folder }
    }

    pub fn read<T: Record>(&self, name: &str) -> Result<Option<T>, Unreadable> {
        let path = self.path::<T>(name);
        let shown = path.display();
        let bytes = match fs::read(&path) {
            Ok(bytes) => bytes,
            Err(e) if [ErrorKind::NotFound, ErrorKind::NotADirectory].contains(&e.kind()) => {
                return Ok(None);
            }
            Err(error) => return Err(Unreadable::Foreign(format!("cannot read {shown}: {error}"))),
        };
        let damaged = |_| Unreadable::Damaged(format!("{shown} is damaged"));
        let Versioned::<()> { version, .. } = serde_json::from_slice(&bytes).map_err(damaged)?;
        if version != T::VERSION {
            return Err(Unreadable::Foreign(format!(
                "{shown} has format version {version}, and this release reads {}; \
                 upgrade Redan, or remove the file",
                T::VERSION
            )));
        }
        let Versioned { record, .. } = serde_json::from_slice(&bytes).map_err(damaged)?;
        Ok(Some(record))
    }

    pub fn write<T: Record>(&self, name: &str, record: &T) -> anyhow::Result<()> {
        let version = T::VERSION;
        let bytes = serde_json::to_vec_pretty(&Versioned { version, record })?;
        let replace = || {
            let mut draft = self.draft::<T>()?;
            draft.write_all(&bytes)?;
            draft.as_file().sync_all()?;
            draft.persist(self.path::<T>(name))?;
            File::open(self.folder.join(T::KIND))?.sync_all()
        };
        replace().with_context(|| self.complaint())
    }

    /// For work that is costly to repeat, and so should not begin if its result cannot be kept.
    pub fn expect_writable<T: Record>(&self) -> anyhow::Result<()> {
        (self.draft::<T>().map(drop)).with_context(|| self.complaint())
    }

    /// Has mode 0600 from the start.
    fn draft<T: Record>(&self) -> io::Result<NamedTempFile> {
        let folder = self.folder.join(T::KIND);
        (DirBuilder::new().recursive(true).mode(0o700)).create(&folder)?;
        NamedTempFile::new_in(folder)
    }

    fn path<T: Record>(&self, name: &str) -> PathBuf {
        self.folder.join(T::KIND).join(format!("{name}.json"))
    }

    fn complaint(&self) -> String {
        let folder = self.folder.display();
        format!("cannot write to {folder} (`state_dir` in [server] chooses that folder)")
    }
}
