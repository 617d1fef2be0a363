//! Static sites: the routes that serve a folder, and the files in it.
//!
//! Loading only reads the files. They are compressed in translation, so `redan check` and a build
//! in progress cost no compression.

mod folder;
mod validate;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use folder::{Allowance, Folder};
pub(crate) use validate::load;

/// SHA-256.
pub type Digest = [u8; 32];

/// By the name of the route, or its `Route::site`.
pub type Sites = BTreeMap<String, Mount>;

/// In bytes. A folder that several routes serve counts once.
pub fn size(sites: &Sites) -> usize {
    let folders = BTreeMap::from_iter(
        sites
            .values()
            .map(|mount| (mount.folder.digest, &mount.folder)),
    );
    let files = folders.values().flat_map(|folder| folder.files.values());
    files.map(|file| file.bytes.len()).sum()
}

/// How a route shows a folder.
#[derive(Clone)]
pub struct Mount {
    pub folder: Arc<Folder>,
    /// How many segments of a request's path belong to the route.
    pub depth: usize,
    pub spa: bool,
}

impl PartialEq for Mount {
    fn eq(&self, other: &Self) -> bool {
        (self.folder.digest, self.depth, self.spa) == (other.folder.digest, other.depth, other.spa)
    }
}
