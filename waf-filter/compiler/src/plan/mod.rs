//! From a policy to a plan, checking each value on the way.

mod bindings;
mod profile;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::ops::RangeInclusive;

use redan_engine::plan::{Binding, Plan};
use redan_engine::signatures::SignatureSet;
use redan_routing::HostPattern;

use crate::files::{Files, Gathered};
use crate::policy::mebibytes;
use crate::problem::At;
use crate::seclang::{self, Facts, HeaderUse, Strategy};
use crate::{Mode, Policy, Problem, Profile, packed};
pub use bindings::ROUTE_BODY_MB;
use bindings::{comparisons, routes, select};

const DEFAULT_PROFILE: &str = "default";
/// Envoy Gateway's default.
pub const SMALLEST_HOST_BUFFER_KB: u32 = 32;
const DEFAULT_BUFFERED_MB: f64 = 256.0;

pub struct Built {
    pub plan: Plan,
    pub warnings: Vec<Problem>,
    /// The rule and data files that were read.
    pub files: BTreeMap<String, String>,
    /// The SecLang rules of each profile.
    pub rules: BTreeMap<String, Facts>,
    pub header_uses: Vec<HeaderUse>,
    /// Faults with which the plan can run all the same.
    objections: Vec<Problem>,
}

impl Built {
    pub fn without_objections(self) -> Result<Self, Problem> {
        self.objections.first().cloned().map_or(Ok(self), Err)
    }
}

pub struct Builder<'a> {
    pub rules: seclang::Compiler<'a>,
    pub unused_programs: usize,
    facts: BTreeMap<String, Facts>,
    warnings: Vec<Problem>,
    /// Each compiled once, however many profiles use it.
    signature_sets: Vec<(Mode, SignatureSet)>,
}

pub fn build(
    policy: &Policy,
    beyond: Option<&mut dyn Files>,
    strategy: Strategy,
) -> Result<Built, Problem> {
    assemble(policy, beyond, strategy)?.without_objections()
}

/// For a stored policy. It was accepted once, and may be the one that is serving.
pub fn rebuild(policy: &Policy) -> Result<Built, Problem> {
    assemble(policy, None, Strategy::Fast)
}

fn assemble(
    policy: &Policy,
    beyond: Option<&mut dyn Files>,
    strategy: Strategy,
) -> Result<Built, Problem> {
    let packed = policy
        .packed_files
        .as_deref()
        .map(packed::unpack)
        .transpose();
    let packed = packed.map_err(|cause| At::default().then("packed_files").problem(cause))?;
    let mut texts = packed.unwrap_or_default();
    texts.extend(policy.files.clone());
    let mut builder = Builder::new(Gathered { texts, beyond }, strategy);
    let mut built = builder.plan(policy)?;
    built.files = builder.rules.into_files();
    Ok(built)
}

impl<'a> Builder<'a> {
    pub fn new(files: Gathered<'a>, strategy: Strategy) -> Self {
        Self {
            rules: seclang::Compiler::new(files, strategy),
            unused_programs: 0,
            warnings: Vec::new(),
            signature_sets: Vec::new(),
            facts: BTreeMap::new(),
        }
    }

    /// The warnings and the objections since the last call.
    pub fn take_problems(&mut self) -> (Vec<Problem>, Vec<Problem>) {
        let mut warnings = self.rules.take_warnings();
        warnings.append(&mut self.warnings);
        (warnings, take(&mut self.rules.objections))
    }

    /// All but `files`.
    pub fn plan(&mut self, policy: &Policy) -> Result<Built, Problem> {
        self.rules.has_origins = policy.origin_tags;
        self.rules.unmasked_audit = policy.unmasked_audit;
        let mut profiles = Vec::new();
        for (name, profile) in &policy.profiles {
            profiles.push(self.profile(name, profile)?);
        }
        let fallback = match profiles
            .iter()
            .position(|profile| profile.name == DEFAULT_PROFILE)
        {
            Some(index) => index,
            None => {
                profiles.push(self.profile(DEFAULT_PROFILE, &Profile::default())?);
                profiles.len() - 1
            }
        };
        let buffered = policy.max_buffered_mb.unwrap_or(DEFAULT_BUFFERED_MB);
        within(
            &At::default().then("max_buffered_mb"),
            buffered,
            0.001..=65_536.0,
        )?;
        if let Some(profile) = profiles
            .iter()
            .find(|p| u64::from(p.inspect_limit) > mebibytes(buffered))
        {
            self.warnings.push(At::default().then("max_buffered_mb").problem(format!(
            "this is less than one body of the profile {:?}, whose largest ones always count as overload",
            profile.name
        )));
        }
        for (rule, host) in policy
            .select
            .iter()
            .flat_map(|rule| rule.hosts.iter().map(move |host| (rule, host)))
        {
            let profile = profiles
                .iter_mut()
                .find(|own| Some(&own.name) == rule.profile.as_ref());
            if let (Some(profile), Ok(HostPattern::Exact(name))) = (profile, host.parse()) {
                profile.own_hosts.push(name);
            }
        }
        for profile in &mut profiles {
            profile.tenant = policy
                .tenants
                .get(&profile.name)
                .cloned()
                .unwrap_or_default();
        }
        let used = BTreeSet::from_iter(profiles.iter().filter_map(|profile| profile.program));
        self.unused_programs = self.rules.programs() - used.len();
        let (rulebook, (warnings, objections)) = (self.rules.rulebook()?, self.take_problems());
        let plan = Plan {
            rulebook,
            unmasked_audit: policy.unmasked_audit,
            routes: routes(policy, &profiles)?,
            select: select(policy, &profiles)?,
            comparisons: comparisons(policy, &profiles)?,
            fallback: Binding {
                profile: fallback,
                ..Binding::default()
            },
            profiles,
            signature_sets: Vec::from_iter(self.signature_sets.iter().map(|(_, set)| set.clone())),
            hold_headers: policy.hold_headers,
            host_buffer: host_buffer(policy)?,
            host_buffer_is_assumed: policy.host_buffer_kb.is_none(),
            max_buffered: mebibytes(buffered),
            merge_slashes: policy.merge_slashes,
            error_page: error_page(policy)?,
        };
        Ok(Built {
            plan,
            warnings,
            files: BTreeMap::new(),
            rules: take(&mut self.facts),
            header_uses: take(&mut self.rules.header_uses),
            objections,
        })
    }
}

fn error_page(policy: &Policy) -> Result<Option<String>, Problem> {
    let checked = policy.error_page.as_deref().map(redan_http::page::check);
    (checked.transpose()).map_err(|fault| At::default().then("error_page").problem(fault.cause))?;
    Ok(policy.error_page.clone())
}

fn host_buffer(policy: &Policy) -> Result<Option<u32>, Problem> {
    let assumed = (!policy.hold_headers).then_some(SMALLEST_HOST_BUFFER_KB);
    let Some(size) = policy.host_buffer_kb.or(assumed) else {
        return Ok(None);
    };
    within(
        &At::default().then("host_buffer_kb"),
        size.into(),
        0.0..=1_048_576.0,
    )?;
    Ok(Some(size << 10))
}

fn within(at: &At, value: f64, range: RangeInclusive<f64>) -> Result<(), Problem> {
    match range.contains(&value) {
        true => Ok(()),
        false => Err(at.problem(format!(
            "{value} is not between {} and {}",
            range.start(),
            range.end()
        ))),
    }
}
