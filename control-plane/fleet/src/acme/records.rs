//! ACME's records, each of which is replaced whole or not at all.
//!
//! One machine keeps them as files in the state folder. Replicas keep them in their store, which
//! takes over a file that it has no record for.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write as _};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use tempfile::NamedTempFile;

use crate::store::{Record, Store, Unreadable, Write, record};

/// A record's name must be fit for a file's.
pub struct Records {
    folder: PathBuf,
    shared: Option<Arc<Store>>,
}

impl Records {
    /// Touches nothing, so the folder need not exist until something is written.
    pub fn new(folder: &Path, store: Option<&Arc<Store>>) -> Self {
        Self {
            folder: folder.to_owned(),
            shared: store.filter(|store| store.is_shared()).cloned(),
        }
    }

    pub fn read<T: Record>(&self, name: &str) -> Result<Option<T>, Unreadable> {
        let Some(store) = &self.shared else {
            return self.read_file(name);
        };
        if let Some(found) = store.get(name)? {
            return Ok(Some(found));
        }
        let found = self.read_file::<T>(name)?;
        let take_over = || {
            let is_absent = store.get::<T>(name)?.is_none();
            let missing = found.iter().filter(|_| is_absent);
            Ok(missing.map(|record| Write::put(name, record)).collect())
        };
        if found.is_some()
            && let Err(error) = store.update(take_over)
        {
            tracing::warn!(
                "{} stays a file for now: {error}",
                self.path::<T>(name).display()
            );
        }
        Ok(found)
    }

    fn read_file<T: Record>(&self, name: &str) -> Result<Option<T>, Unreadable> {
        let path = self.path::<T>(name);
        let shown = path.display();
        match fs::read(&path) {
            Ok(bytes) => record::decode(&bytes, &shown).map(Some),
            Err(e) if [ErrorKind::NotFound, ErrorKind::NotADirectory].contains(&e.kind()) => {
                Ok(None)
            }
            Err(error) => Err(Unreadable::Foreign(format!("cannot read {shown}: {error}"))),
        }
    }

    pub fn write<T: Record>(&self, name: &str, record: &T) -> anyhow::Result<()> {
        if let Some(store) = &self.shared {
            return store.write(vec![Write::put(name, record)]);
        }
        let replace = || {
            let mut draft = self.draft::<T>()?;
            draft.write_all(record::encode(record).as_bytes())?;
            draft.as_file().sync_all()?;
            draft.persist(self.path::<T>(name))?;
            File::open(self.folder.join(T::KIND))?.sync_all()
        };
        replace().with_context(|| self.complaint())
    }

    /// Also the file that a shared store has taken over, or it would come back.
    pub fn remove<T: Record>(&self, name: &str) -> anyhow::Result<()> {
        if let Some(store) = &self.shared {
            store.write(vec![Write::remove::<T>(name)])?;
        }
        match fs::remove_file(self.path::<T>(name)) {
            Err(error) if self.path::<T>(name).exists() => Err(error).context(self.complaint()),
            _ => Ok(()),
        }
    }

    pub fn names<T: Record>(&self) -> Vec<String> {
        if let Some(store) = &self.shared {
            return store.names::<T>();
        }
        let files = fs::read_dir(self.folder.join(T::KIND))
            .into_iter()
            .flatten();
        let names = files.filter_map(|file| file.ok()?.file_name().into_string().ok());
        Vec::from_iter(names.filter_map(|name| Some(name.strip_suffix(".json")?.to_owned())))
    }

    /// For work that is costly to repeat, and so should not begin if its result cannot be kept.
    pub fn expect_writable<T: Record>(&self) -> anyhow::Result<()> {
        match &self.shared {
            Some(store) => store.write(Vec::new()),
            None => (self.draft::<T>().map(drop)).with_context(|| self.complaint()),
        }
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
