//! Compiles a WAF policy to the plan that the engine runs.

mod lenient;
mod policy;
mod problem;

pub use policy::{Action, Exclusion, Mode, Policy, Profile, Route};
pub use problem::{Problem, Step};
use sha2::{Digest, Sha256};

/// A policy that is ready to be pushed.
#[derive(Clone, Debug)]
pub struct Compiled {
    /// The filter's configuration, for a `BytesValue`. Equal policies give equal bytes.
    pub bundle: Vec<u8>,
    /// 48 bits of the bundle's hash. The filter reports it in `redan_waf_policy_version`.
    pub version: u64,
    pub warnings: Vec<Problem>,
}

/// Checks and compiles a policy.
pub fn compile(policy: &Policy) -> Result<Compiled, Problem> {
    let bundle = serde_json::to_vec(policy).map_err(|error| Problem {
        path: Vec::new(),
        message: error.to_string(),
    })?;
    let hash = Sha256::digest(&bundle);
    let version = hash.iter().take(6).fold(0, |n, &b| n << 8 | u64::from(b));
    Ok(Compiled {
        bundle,
        version,
        warnings: Vec::new(),
    })
}
