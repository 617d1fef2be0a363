//! A file that parses, checked part by part, so that one fault does not hide the other parts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::diagnostic::at;
use crate::key_path::KeyPath;
use crate::source::SourceFile;
use crate::{
    Certificate, Diagnostic, Inputs, Process, Server, Upstream, schema, state, tls, upstream,
};

/// A part that is invalid is `None`. [`super::Config::load`] says why.
pub struct Draft {
    pub file: schema::File,
    source: SourceFile,
}

impl Draft {
    pub fn read(path: &Path) -> Result<Self, Diagnostic> {
        let source = SourceFile::read(path, &mut Inputs::default())?;
        let file = source.parse()?;
        Ok(Self { file, source })
    }

    pub fn folder(&self) -> &Path {
        self.source.folder()
    }

    pub fn process(&self) -> Option<Process> {
        Process::validate(&self.file).ok()
    }

    pub fn server(&self) -> Option<Server> {
        Server::validate(&self.file).ok()
    }

    pub fn upstreams(&self) -> Option<BTreeMap<String, Upstream>> {
        upstream::validate(&self.file, self.folder(), &mut Inputs::default()).ok()
    }

    pub fn state_dir(&self) -> Option<PathBuf> {
        state::folder(&self.file, self.folder()).ok()
    }

    /// The error says why the two files are no chain with its key.
    pub fn pair(&self, pair: &schema::Pair) -> Result<Certificate, String> {
        let place = KeyPath(at!["tls"]);
        tls::load_pair(&place, pair, self.folder(), &mut Inputs::default())
            .map_err(|fault| fault.message)
    }
}
