//! Whether a program is in the middle of writing a file. Only Linux tells.

pub use platform::Writers;

#[cfg(target_os = "linux")]
mod platform {
    use std::collections::{BTreeMap, BTreeSet};
    use std::ffi::OsStr;
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::os::unix::ffi::OsStrExt;
    use std::path::{Path, PathBuf};
    use std::time::{Duration, Instant};

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

    /// How long to wait for a program that has written to a file and keeps it open.
    const PATIENCE: Duration = Duration::from_secs(10);

    pub struct Writers {
        /// Without it, as when the user's inotify quota is spent, the quiet period has to do.
        events: Option<OwnedFd>,
        watches: BTreeMap<PathBuf, i32>,
        /// The last write to each file that was not closed since. A file is known by its own watch
        /// and an empty name, or by its folder's watch and its name there.
        unfinished: BTreeMap<(i32, PathBuf), Instant>,
    }

    impl Writers {
        pub fn new() -> Self {
            Self {
                events: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok(),
                watches: BTreeMap::new(),
                unfinished: BTreeMap::new(),
            }
        }

        /// A folder is watched for the files that are yet to appear in it, and so is the folder of
        /// a file, which may be replaced.
        pub fn watch<'a>(&mut self, paths: impl Iterator<Item = &'a Path>) {
            let Some(events) = &self.events else { return };
            let flags = WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE;
            let watch = |path: &Path| {
                let watch = inotify::add_watch(events, path, flags).ok()?;
                Some((path.to_owned(), watch))
            };
            let paths = paths.flat_map(|path| [Some(path), (!path.is_dir()).then(|| folder(path))]);
            let before = std::mem::replace(
                &mut self.watches,
                paths.flatten().filter_map(watch).collect(),
            );
            let kept = BTreeSet::from_iter(self.watches.values());
            for old in before.values().filter(|old| !kept.contains(old)) {
                // It went with its file, if that was deleted.
                _ = inotify::remove_watch(events, *old);
            }
        }

        pub fn catch_up(&mut self) {
            let Some(events) = &self.events else { return };
            let mut buffer = [MaybeUninit::uninit(); 4096];
            let mut reader = inotify::Reader::new(events, &mut buffer);
            while let Ok(event) = reader.next() {
                let name = OsStr::from_bytes(event.file_name().unwrap_or_default().to_bytes());
                let file = (event.wd(), name.into());
                match event.events().contains(ReadFlags::MODIFY) {
                    true => self.unfinished.insert(file, Instant::now()),
                    false => self.unfinished.remove(&file),
                };
            }
            self.unfinished.retain(|_, at| at.elapsed() < PATIENCE);
        }

        pub fn is_writing(&self, path: &Path) -> bool {
            let name = path.file_name().unwrap_or_default();
            let mut known_as = [(path, OsStr::new("")), (folder(path), name)].into_iter();
            known_as.any(|(watched, name)| {
                let watch = self.watches.get(watched);
                watch.is_some_and(|watch| self.unfinished.contains_key(&(*watch, name.into())))
            })
        }
    }

    fn folder(file: &Path) -> &Path {
        let parent = file.parent().filter(|path| !path.as_os_str().is_empty());
        parent.unwrap_or(Path::new("."))
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use std::path::Path;

    pub struct Writers;

    impl Writers {
        pub fn new() -> Self {
            Self
        }

        pub fn watch<'a>(&mut self, _: impl Iterator<Item = &'a Path>) {}

        pub fn catch_up(&mut self) {}

        pub fn is_writing(&self, _: &Path) -> bool {
            false
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::fs;
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[test]
    fn what_is_no_longer_read_is_no_longer_watched() {
        let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let is_watched = |folder: &tempfile::TempDir| {
            let inode = format!(" ino:{:x} ", fs::metadata(folder).unwrap().ino());
            let mut files = fs::read_dir("/proc/self/fdinfo").unwrap().flatten();
            files.any(|file| fs::read_to_string(file.path()).is_ok_and(|i| i.contains(&inode)))
        };
        let mut writers = Writers::new();
        for folder in &folders {
            writers.watch([folder.path()].into_iter());
        }
        assert_eq!(folders.each_ref().map(is_watched), [false, true]);
    }
}
