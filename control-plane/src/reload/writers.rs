//! Whether a program is in the middle of writing a file. Only Linux tells.

pub use platform::Writers;

#[cfg(target_os = "linux")]
mod platform {
    use std::collections::BTreeSet;
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::path::Path;

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

    pub struct Writers {
        /// Without it, as when the user's inotify quota is spent, the quiet period has to do.
        events: Option<OwnedFd>,
        /// Files that were written to and not closed since.
        unfinished: BTreeSet<i32>,
    }

    impl Writers {
        pub fn watch<'a>(paths: impl Iterator<Item = &'a Path>) -> Self {
            let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
            if let Some(events) = &events {
                for path in paths.filter(|path| path.is_file()) {
                    inotify::add_watch(events, path, WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE)
                        .ok();
                }
            }
            Self {
                events,
                unfinished: BTreeSet::new(),
            }
        }

        pub fn any(&mut self) -> bool {
            let Some(events) = &self.events else {
                return false;
            };
            let mut buffer = [MaybeUninit::uninit(); 1024];
            let mut reader = inotify::Reader::new(events, &mut buffer);
            while let Ok(event) = reader.next() {
                if event.events().contains(ReadFlags::MODIFY) {
                    self.unfinished.insert(event.wd());
                } else {
                    self.unfinished.remove(&event.wd());
                }
            }
            !self.unfinished.is_empty()
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    pub struct Writers;

    impl Writers {
        pub fn watch<'a>(_: impl Iterator<Item = &'a std::path::Path>) -> Self {
            Self
        }

        pub fn any(&mut self) -> bool {
            false
        }
    }
}
