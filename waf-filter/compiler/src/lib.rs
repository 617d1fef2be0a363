//! Compiles a WAF policy to the plan that the engine runs.
//!
//! The control plane calls [`compile`] and pushes the bundle. The filter calls [`load`], which
//! takes a bundle or a policy in JSON.
//!
//! It runs inside the filter too, so it reads files only through [`Files`], and may depend on the
//! engine, `redan-routing` and `redan-http` alone.

#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::unreachable
)]

mod bundle;
mod catalogue;
pub mod compressed;
mod condition;
pub mod crs;
mod custom;
mod exclusions;
mod files;
mod incremental;
mod lenient;
pub mod model;
mod packed;
mod plan;
mod policy;
mod portable;
pub mod presets;
mod problem;
#[cfg(feature = "schema")]
mod schema;
mod screen;
mod seclang;
pub mod signatures;
pub mod staged;

pub use bundle::{Compiled, Loaded, load_precompiled, source_of};
pub use catalogue::{Catalogue, RuleSource};
pub use condition::Condition;
pub use files::{Files, Folder};
pub use incremental::Incremental;
pub use plan::ROUTE_BODY_MB;
pub use policy::{Comparison, CustomAction, CustomRule, Exclusion, Mode, Policy, Profile, Route};
pub use portable::portable;
pub use problem::{Location, Problem, Step};
use redan_engine::Plan;
pub use redan_engine::plan::Action;
#[cfg(feature = "schema")]
pub use schema::schema;
use seclang::Strategy;
pub use seclang::{HeaderUse, JOINED_HEADERS};
use sha2::{Digest, Sha256};

/// Checks and compiles a policy whose rule files are all in its `files`.
pub fn compile(policy: &Policy) -> Result<Compiled, Problem> {
    bundle::write(policy, plan::build(policy, None, Strategy::Fast)?)
}

/// Compiles a policy that was accepted before, perhaps by a release with fewer checks.
pub fn recompile(policy: &Policy) -> Result<Compiled, Problem> {
    bundle::write(policy, plan::rebuild(policy)?)
}

/// Checks and compiles a policy, with its rule files from `files`.
pub fn compile_from(policy: &Policy, files: &mut dyn Files) -> Result<Compiled, Problem> {
    bundle::write(policy, plan::build(policy, Some(files), Strategy::Fast)?)
}

/// As [`compile_from`], and tells where each rule comes from.
pub fn compile_with_catalogue(
    policy: &Policy,
    files: &mut dyn Files,
) -> Result<(Compiled, Catalogue), Problem> {
    let built = plan::build(policy, Some(files), Strategy::Fast)?;
    let mut catalogue = Catalogue::new();
    for (name, rules) in &built.rules {
        let profile = policy.profiles.get(name).cloned().unwrap_or_default();
        catalogue.insert(name.clone(), catalogue::of(&profile, rules)?);
    }
    Ok((bundle::write(policy, built)?, catalogue))
}

/// A plan that runs every SecLang rule on every value: the oracle for the compiled one.
pub fn plain_plan(policy: &Policy, files: &mut dyn Files) -> Result<Plan, Problem> {
    Ok(plan::build(policy, Some(files), Strategy::Plain)?.plan)
}

/// Opens the filter's configuration. An empty one is the default policy.
pub fn load(configuration: &[u8]) -> Result<Loaded, Problem> {
    let configuration = &*compressed::open(configuration)?;
    if configuration.starts_with(bundle::MAGIC) {
        return bundle::read(configuration);
    }
    let plan::Built { plan, warnings, .. } =
        plan::build(&Policy::from_json(configuration)?, None, Strategy::Fast)?;
    Ok(Loaded {
        plan,
        version: bundle::version_of(&Sha256::digest(configuration)),
        warnings,
    })
}
