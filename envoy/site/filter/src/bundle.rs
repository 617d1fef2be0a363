//! What the control plane sends: a header, the files' bytes, then an index of them.
//!
//! A worker keeps only the index. It reads each body from the one copy that Envoy holds.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

const MAGIC: [u8; 4] = *b"RDNS";
const FORMAT: u32 = 1;
/// The magic, the format, and where the index starts. Numbers are 32 bits, little-endian.
const HEADER_BYTES: usize = 12;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Index {
    /// What the filter reports once it serves this bundle.
    pub version: u64,
    /// By the name of the route.
    pub mounts: BTreeMap<String, Mount>,
    pub sites: Vec<Site>,
}

/// How a route shows a site.
#[derive(Debug, Serialize, Deserialize)]
pub struct Mount {
    /// A position in [`Index::sites`].
    pub site: usize,
    /// How many segments of a request's path belong to the route.
    pub depth: usize,
    pub spa: bool,
}

/// Files by their path below the root, such as `assets/app.js`.
pub type Site = BTreeMap<Vec<u8>, File>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct File {
    pub content_type: String,
    /// The name changes whenever the content does.
    pub immutable: bool,
    pub identity: Variant,
    pub brotli: Option<Variant>,
    pub gzip: Option<Variant>,
}

/// One encoding of a file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Variant {
    /// Where it is in the bundle.
    pub bytes: Range<usize>,
    /// A hash of those bytes.
    pub tag: u64,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BundleError {
    #[error("this is not a bundle of sites")]
    Foreign,
    #[error("the bundle has format {0}, and this module reads format {FORMAT}")]
    Format(u32),
    #[error("the bundle is damaged")]
    Damaged,
}

impl Index {
    /// An unfinished bundle, to which the variants' bytes are appended.
    pub fn begin_bundle() -> Vec<u8> {
        vec![0; HEADER_BYTES]
    }

    pub fn finish_bundle(&self, mut bundle: Vec<u8>) -> Result<Vec<u8>, BundleError> {
        let start = u32::try_from(bundle.len()).map_err(|_| BundleError::Damaged)?;
        let header = [MAGIC, FORMAT.to_le_bytes(), start.to_le_bytes()];
        (bundle.get_mut(..HEADER_BYTES).ok_or(BundleError::Damaged)?)
            .copy_from_slice(header.as_flattened());
        postcard::to_extend(self, bundle).map_err(|_| BundleError::Damaged)
    }

    /// Reads the index of a bundle of `size` bytes, and nothing else of it.
    pub fn load(
        size: usize,
        read: impl Fn(Range<usize>) -> Option<Vec<u8>>,
    ) -> Result<Self, BundleError> {
        let header = read(0..HEADER_BYTES).unwrap_or_default();
        let &[MAGIC, format, start] = header.as_chunks().0 else {
            return Err(BundleError::Foreign);
        };
        match u32::from_le_bytes(format) {
            FORMAT => {}
            other => return Err(BundleError::Format(other)),
        }
        let start = u32::from_le_bytes(start) as usize;
        read(start..size)
            .and_then(|bytes| postcard::from_bytes::<Self>(&bytes).ok())
            .filter(|index| index.is_within(start))
            .ok_or(BundleError::Damaged)
    }

    fn is_within(&self, end: usize) -> bool {
        let files = self.sites.iter().flat_map(Site::values);
        let mut variants = files.flat_map(|f| f.brotli.iter().chain(&f.gzip).chain([&f.identity]));
        self.mounts.values().all(|m| m.site < self.sites.len())
            && variants.all(|v| v.bytes.start <= v.bytes.end && v.bytes.end <= end)
    }
}
