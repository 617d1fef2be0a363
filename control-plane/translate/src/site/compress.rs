//! Brotli and gzip variants of files.

use std::io::Write;
use std::thread;

use brotli::enc::BrotliEncoderParams;
use flate2::{Compression, write::GzEncoder};
use parking_lot::Mutex;
use redan_config::sites::Digest;
use sha2::{Digest as _, Sha256};

/// Brotli's best level is dozens of times slower than its middle one, for about a tenth less.
const BEST_EFFORT_UP_TO: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    Best,
    Quick,
}

impl Effort {
    /// For a site with this many bytes to compress.
    pub fn for_site(bytes: usize) -> Self {
        match bytes <= BEST_EFFORT_UP_TO {
            true => Self::Best,
            false => Self::Quick,
        }
    }
}

/// Each is present only if it is smaller than the file.
pub struct Variants {
    pub brotli: Option<Encoded>,
    pub gzip: Option<Encoded>,
}

pub struct Encoded {
    pub bytes: Vec<u8>,
    pub digest: Digest,
}

impl Variants {
    fn of(file: &[u8], effort: Effort) -> Self {
        let (brotli_level, gzip_level) = match effort {
            Effort::Best => (11, 9),
            Effort::Quick => (5, 6),
        };
        let if_smaller = |bytes: Vec<u8>| {
            let digest = Sha256::digest(&bytes).into();
            (bytes.len() < file.len()).then_some(Encoded { bytes, digest })
        };
        Self {
            brotli: if_smaller(brotli(file, brotli_level)),
            gzip: if_smaller(gzip(file, gzip_level)),
        }
    }
}

/// Compresses on half of the cores, since Envoy may be serving on the same machine.
pub fn all<K: Send>(jobs: Vec<(K, &[u8], Effort)>) -> Vec<(K, Variants)> {
    let threads = thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
    let (jobs, done) = (Mutex::new(jobs), Mutex::new(Vec::new()));
    let next = || jobs.lock().pop();
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                while let Some((key, file, effort)) = next() {
                    let variants = Variants::of(file, effort);
                    done.lock().push((key, variants));
                }
            });
        }
    });
    done.into_inner()
}

fn brotli(mut file: &[u8], quality: i32) -> Vec<u8> {
    let parameters = BrotliEncoderParams {
        quality,
        // The encoder's tables grow with the window, and one larger than the file gains nothing.
        lgwin: (file.len().max(1).ilog2() as i32 + 1).clamp(16, 22),
        size_hint: file.len(),
        ..Default::default()
    };
    let mut output = Vec::new();
    brotli::BrotliCompress(&mut file, &mut output, &parameters).expect("memory takes any write");
    output
}

fn gzip(file: &[u8], level: u32) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(level));
    let written = encoder.write_all(file).and_then(|()| encoder.finish());
    written.expect("memory takes any write")
}
