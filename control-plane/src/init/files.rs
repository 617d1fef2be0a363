//! The three files, which are written together or not at all.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use redan_config::Certificate;
use redan_config::text::printable;
use tempfile::{Builder, NamedTempFile};

pub const CERT: &str = "redan-dev.crt";
pub const KEY: &str = "redan-dev.key";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Existing {
    Keep,
    Replace,
}

pub struct Files {
    folder: PathBuf,
    /// The configuration comes last, since a running Redan follows it.
    paths: [PathBuf; 3],
}

impl Files {
    pub fn beside(config: &Path) -> Self {
        let folder = config.parent().unwrap_or(config);
        Self {
            folder: Path::new(".").join(folder),
            paths: [folder.join(KEY), folder.join(CERT), config.to_owned()],
        }
    }

    /// The key, the certificate and the configuration.
    pub fn shown(&self) -> [String; 3] {
        self.paths.each_ref().map(|path| shown(path))
    }

    /// Lists those that exist. A link to nowhere counts.
    pub fn in_the_way(&self) -> anyhow::Result<Option<String>> {
        let is_special = |path: &&PathBuf| path.metadata().is_ok_and(|found| !found.is_file());
        if let Some(path) = self.paths.iter().find(is_special) {
            bail!("{} is not a file, so nothing was written", shown(path));
        }
        let names: Vec<_> = self.existing().rev().map(|path| shown(path)).collect();
        Ok((!names.is_empty()).then(|| names.join(", ")))
    }

    fn existing(&self) -> impl DoubleEndedIterator<Item = &PathBuf> {
        self.paths
            .iter()
            .filter(|path| path.symlink_metadata().is_ok())
    }

    pub fn write(&self, config: &str, pem: &Certificate, existing: Existing) -> anyhow::Result<()> {
        let cannot = || {
            format!(
                "cannot write to {}, so nothing was changed",
                shown(&self.folder)
            )
        };
        fs::create_dir_all(&self.folder).with_context(cannot)?;
        let drafts = [(&*pem.key, 0o600), (&*pem.chain, 0o644), (config, 0o644)];
        let drafts = drafts.map(|(text, mode)| self.draft(text, mode));
        let drafts: Vec<_> = (drafts.into_iter().collect::<Result<_, _>>()).with_context(cannot)?;
        let aside = tempfile::tempdir_in(&self.folder).with_context(cannot)?;

        let (mut moved, mut placed) = (Vec::new(), Vec::new());
        let swap = || -> std::io::Result<()> {
            for path in self.existing().filter(|_| existing == Existing::Replace) {
                let kept = aside.path().join(moved.len().to_string());
                fs::rename(path, &kept)?;
                moved.push((kept, path));
            }
            for (draft, path) in drafts.into_iter().zip(&self.paths) {
                draft.persist_noclobber(path)?;
                placed.push(path);
            }
            Ok(())
        };
        let Err(error) = swap() else { return Ok(()) };
        let removed = placed.into_iter().try_for_each(fs::remove_file);
        let restored = (moved.into_iter()).try_for_each(|(kept, path)| fs::rename(kept, path));
        if removed.and(restored).is_err() {
            bail!(
                "cannot write the files: {error}; any earlier ones are in {}",
                shown(&aside.keep())
            );
        }
        Err(error).with_context(cannot)
    }

    fn draft(&self, text: &str, mode: u32) -> std::io::Result<NamedTempFile> {
        let mut file =
            (Builder::new().permissions(Permissions::from_mode(mode))).tempfile_in(&self.folder)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all().map(|()| file)
    }
}

fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy())
}
