//! The stored form of a compiled policy. Format 1 is:
//!
//! | Bytes | Content |
//! |---|---|
//! | 8 | `REDANWAF` |
//! | 4 | the format's number, little-endian |
//! | 32 | SHA-256 of all that follows |
//! | 32 | fingerprint of the engine that the plan was compiled for |
//! | 4 | length of the source, little-endian |
//! | | the source: the policy in JSON with its rule files, deflated |
//! | | the plan, in postcard |
//!
//! The plan's layout is private to one build of the engine. Any other build compiles the source
//! instead, so a bundle opens in every later release, only more slowly.

use miniz_oxide::deflate::compress_to_vec;
use miniz_oxide::inflate::decompress_to_vec_with_limit;
use redan_engine::Plan;
use sha2::{Digest, Sha256};

use crate::packed::MAX_SOURCE;
use crate::{HeaderUse, Policy, Problem, plan};

pub const MAGIC: &[u8] = b"REDANWAF";
const FORMAT: u32 = 1;
const ENGINE: &[u8; 32] = include_bytes!(concat!(env!("OUT_DIR"), "/engine.sha256"));

/// A policy that is ready to be pushed.
#[derive(Clone, Debug)]
pub struct Compiled {
    /// The filter's configuration, for a `BytesValue`. Equal policies give equal bytes.
    pub bundle: Vec<u8>,
    /// 48 bits of the bundle's hash. The filter reports it in `redan_waf_policy_version`.
    pub version: u64,
    pub warnings: Vec<Problem>,
    pub header_uses: Vec<HeaderUse>,
}

/// A policy that is ready to run.
#[derive(Debug)]
pub struct Loaded {
    pub plan: Plan,
    pub version: u64,
    /// Empty for a bundle, whose warnings `compile` gave.
    pub warnings: Vec<Problem>,
}

pub fn write(policy: &Policy, built: plan::Built) -> Result<Compiled, Problem> {
    let whole = Policy {
        files: built.files,
        packed_files: None,
        ..policy.clone()
    };
    let source = compress_to_vec(&serde_json::to_vec(&whole).map_err(Problem::general)?, 3);
    let plan = postcard::to_stdvec(&built.plan).map_err(Problem::general)?;
    let content = [
        ENGINE,
        &(source.len() as u32).to_le_bytes()[..],
        &source,
        &plan,
    ]
    .concat();
    let hash = Sha256::digest(&content);
    Ok(Compiled {
        bundle: [MAGIC, &FORMAT.to_le_bytes(), &hash, &content].concat(),
        version: version_of(&hash),
        warnings: built.warnings,
        header_uses: built.header_uses,
    })
}

/// The parts of a bundle whose hash is right.
struct Opened<'a> {
    hash: &'a [u8],
    engine: &'a [u8; 32],
    source: &'a [u8],
    plan: &'a [u8],
}

impl Opened<'_> {
    fn with(&self, plan: Plan) -> Loaded {
        Loaded {
            plan,
            version: version_of(self.hash),
            warnings: Vec::new(),
        }
    }
}

fn damaged() -> Problem {
    Problem::general("the policy bundle is damaged")
}

fn open(bundle: &[u8]) -> Result<Opened<'_>, Problem> {
    let rest = bundle.strip_prefix(MAGIC).ok_or_else(damaged)?;
    let (format, rest) = rest.split_first_chunk().ok_or_else(damaged)?;
    let format = u32::from_le_bytes(*format);
    if format != FORMAT {
        return Err(Problem::general(format!(
            "the policy bundle has format {format}, and this filter reads format {FORMAT}; upgrade the filter"
        )));
    }
    let (hash, content) = rest.split_first_chunk::<32>().ok_or_else(damaged)?;
    if Sha256::digest(content).as_slice() != hash {
        return Err(damaged());
    }
    let (engine, rest) = content.split_first_chunk().ok_or_else(damaged)?;
    let (len, rest) = rest.split_first_chunk().ok_or_else(damaged)?;
    let parts = rest.split_at_checked(u32::from_le_bytes(*len) as usize);
    let (source, plan) = parts.ok_or_else(damaged)?;
    Ok(Opened {
        hash,
        engine,
        source,
        plan,
    })
}

/// The policy that a bundle was compiled from, with its rule files inside.
pub fn source_of(bundle: &[u8]) -> Result<Policy, Problem> {
    let json = decompress_to_vec_with_limit(open(bundle)?.source, MAX_SOURCE);
    Policy::from_json(&json.map_err(|_| damaged())?)
}

/// Whether this build compiled it. The hash is not checked.
pub fn is_own(bundle: &[u8]) -> bool {
    let engine = bundle
        .strip_prefix(MAGIC)
        .and_then(|rest| rest.get(4 + 32..));
    engine.is_some_and(|engine| engine.starts_with(ENGINE))
}

/// Opens a bundle of this build. A program that calls nothing else has no compiler in it.
pub fn load_precompiled(bundle: &[u8]) -> Result<Loaded, Problem> {
    let opened = open(bundle)?;
    if opened.engine != ENGINE {
        return Err(Problem::general("the policy bundle is from another build"));
    }
    Ok(opened.with(postcard::from_bytes(opened.plan).map_err(|_| damaged())?))
}

pub fn read(bundle: &[u8]) -> Result<Loaded, Problem> {
    match is_own(bundle) {
        true => load_precompiled(bundle),
        false => Ok(open(bundle)?.with(plan::rebuild(&source_of(bundle)?)?.plan)),
    }
}

/// Short enough to survive the doubles in which metrics travel.
pub fn version_of(hash: &[u8]) -> u64 {
    hash.iter()
        .take(6)
        .fold(0, |n, &byte| n << 8 | u64::from(byte))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::staged::{Staged, is_precompiled};
    use crate::{compile, load};

    fn bundle() -> Vec<u8> {
        let json = br#"{"profiles": {"default": {"mode": "off", "block_status": 418}}}"#;
        compile(&Policy::from_json(json).unwrap()).unwrap().bundle
    }

    #[test]
    fn every_flipped_bit_and_every_cut_is_refused() {
        let whole = bundle();
        assert_eq!(load(&whole).unwrap().plan.profiles[0].block_status, 418);
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 1 << (at % 8);
            assert!(load(&flipped).is_err(), "byte {at}");
            assert!(load(&whole[..at.max(1)]).is_err(), "length {at}");
        }
    }

    #[test]
    fn a_bundle_of_another_engine_is_compiled_from_its_source() {
        let mut other = bundle();
        other[44] ^= 1;
        other.pop();
        let hash = Sha256::digest(&other[44..]);
        other[12..44].copy_from_slice(&hash);
        assert_eq!(load(&other).unwrap().plan.profiles[0].block_status, 418);

        let own = bundle();
        assert!(load_precompiled(&own).is_ok() && load_precompiled(&other).is_err());
        for (backstop, expected) in [(&own, true), (&other, false)] {
            let staged = Staged {
                enforced: &own,
                backstop: Some(backstop),
                trial: None,
            };
            assert_eq!(is_precompiled(&staged.encode().unwrap()), expected);
        }
        assert!(is_precompiled(&own) && !is_precompiled(b"{}"));
    }
}
