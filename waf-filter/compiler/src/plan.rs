//! From a policy to a plan, checking each value on the way.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::ops::RangeInclusive;

use redan_engine::anomaly::Model;
use redan_engine::body::media_type::MediaType;
use redan_engine::matching::Literals;
use redan_engine::plan::{self, Binding, Plan};
use redan_engine::signatures::SignatureSet;
use redan_routing::{Bodies, HostPattern, Rule, Table};

use crate::CustomAction;
use crate::exclusions::Checker;
use crate::files::{Files, Gathered};
use crate::policy::MAX_JSON_DEPTH;
use crate::policy::mebibytes;
use crate::problem::{At, did_you_mean};
use crate::seclang::{self, Facts, HeaderUse, Strategy};
use crate::{Mode, Policy, Problem, Profile, crs, custom, packed, presets, signatures};

const DEFAULT_PROFILE: &str = "default";
/// Envoy Gateway's default.
pub const SMALLEST_HOST_BUFFER_KB: u32 = 32;
const DEFAULT_BUFFERED_MB: f64 = 256.0;
/// What a route's own `max_body_mb` can be.
pub const ROUTE_BODY_MB: RangeInclusive<f64> = 0.001..=1_048_576.0;

/// What browsers, API clients and uploads send.
#[rustfmt::skip]
const DEFAULT_CONTENT_TYPES: [&str; 44] = [
    "application/x-www-form-urlencoded", "multipart/form-data", "multipart/mixed",
    "multipart/related", "application/json", "application/*+json", "application/x-ndjson",
    "application/jsonl", "application/csp-report", "application/xml", "application/*+xml",
    "application/graphql", "application/yaml", "application/x-yaml", "application/jwt",
    "application/grpc", "application/grpc+*", "application/grpc-web*", "application/connect+*",
    "application/proto", "application/protobuf", "application/x-protobuf",
    "application/octet-stream", "application/offset+octet-stream", "application/pdf",
    "application/zip", "application/gzip", "application/msword", "application/vnd.ms-excel",
    "application/vnd.openxmlformats-officedocument.*", "application/vnd.oasis.opendocument.*",
    "application/vnd.ms-powerpoint", "application/x-zip-compressed", "application/x-gzip",
    "application/x-tar", "application/x-7z-compressed", "application/csv",
    "application/x-sentry-envelope", "binary/octet-stream",
    "text/*", "image/*", "audio/*", "video/*", "font/*",
];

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

fn routes(
    policy: &Policy,
    profiles: &[plan::Profile],
) -> Result<BTreeMap<String, Binding>, Problem> {
    let mut routes = BTreeMap::new();
    for (index, route) in policy.routes.iter().enumerate() {
        let at = At::default().then("routes").then(index);
        let profile = position(profiles, &route.profile);
        let profile = profile.map_err(|cause| at.then("profile").problem(cause))?;
        let bodies = bodies(route.bodies, route.max_body_mb);
        let binding = Binding {
            profile,
            shadow: route.shadow,
            bodies: bodies.map_err(|cause| at.then("max_body_mb").problem(cause))?,
        };
        if routes.insert(route.name.clone(), binding).is_some() {
            return Err(at
                .then("name")
                .problem(format!("route {:?} is listed twice", route.name)));
        }
    }
    Ok(routes)
}

fn select(policy: &Policy, profiles: &[plan::Profile]) -> Result<Table<Option<Binding>>, Problem> {
    let bind = |rule: &Rule| {
        let profile = rule.profile.as_ref().map(|name| position(profiles, name));
        let (shadow, bodies) = (rule.shadow, bodies(rule.bodies, rule.max_body_mb)?);
        Ok(profile.transpose()?.map(|profile| Binding {
            profile,
            shadow,
            bodies,
        }))
    };
    Table::new(&policy.select, bind).map_err(|error| {
        At::default()
            .then("select")
            .then(error.index)
            .problem(error.cause)
    })
}

fn comparisons(
    policy: &Policy,
    profiles: &[plan::Profile],
) -> Result<BTreeMap<usize, plan::Comparison>, Problem> {
    let at = At::default().then("comparisons");
    let find = |name| position(profiles, name).map_err(|cause| at.problem(cause));
    let mut comparisons = BTreeMap::new();
    for (enforced, given) in &policy.comparisons {
        let comparison = plan::Comparison {
            binding: Binding {
                profile: find(&given.profile)?,
                shadow: given.shadow,
                ..Binding::default()
            },
            token: given.token,
            enforces_new: given.enforces_new,
        };
        comparisons.insert(find(enforced)?, comparison);
    }
    Ok(comparisons)
}

fn bodies(kind: Bodies, max_body_mb: Option<f64>) -> Result<plan::Bodies, String> {
    match max_body_mb {
        Some(size) if !ROUTE_BODY_MB.contains(&size) => Err(format!(
            "max_body_mb is {size}, and must be between {} and {}",
            ROUTE_BODY_MB.start(),
            ROUTE_BODY_MB.end()
        )),
        _ => Ok(plan::Bodies {
            are_files: kind == Bodies::Files,
            max_len: max_body_mb.map(mebibytes),
        }),
    }
}

fn error_page(policy: &Policy) -> Result<Option<String>, Problem> {
    let checked = policy.error_page.as_deref().map(redan_http::page::check);
    (checked.transpose()).map_err(|fault| At::default().then("error_page").problem(fault.cause))?;
    Ok(policy.error_page.clone())
}

fn position(profiles: &[plan::Profile], wanted: &str) -> Result<usize, String> {
    let names = || profiles.iter().map(|profile| profile.name.as_str());
    let missing = || {
        format!(
            "no profile is called {wanted:?}{}",
            did_you_mean(wanted, names())
        )
    };
    names().position(|name| name == wanted).ok_or_else(missing)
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

impl Builder<'_> {
    fn model(&mut self, at: &At, profile: &Profile) -> Result<Option<Model>, Problem> {
        for ((list, index, key), condition) in profile.conditions() {
            let rule = (profile.custom_rules.get(index)).filter(|_| list == "custom_rules");
            let objects = rule.is_some_and(|rule| rule.action != CustomAction::Skip);
            // A body can still raise the score of a request that was let off for its head.
            let cause = match condition.anomaly_above {
                Some(_) if key != "when" || !objects => {
                    "this is only for the `when` of a custom rule that blocks or logs"
                }
                Some(_) if profile.model.is_none() => "this needs `model` in the profile",
                _ => continue,
            };
            return Err((at.then(list).then(index).then(key).then("anomaly_above")).problem(cause));
        }
        let read = |path: &String| {
            let text = self.rules.read(path).map_err(|error| error.to_string());
            let model = text.and_then(|text| Ok(crate::model::read(text)?));
            model.map_err(|cause| {
                (at.then("model")).problem(format!("cannot read {path:?}: {cause}"))
            })
        };
        profile.model.as_ref().map(read).transpose()
    }

    pub fn profile(&mut self, name: &str, profile: &Profile) -> Result<plan::Profile, Problem> {
        let at = At::default().then("profiles").then(name);
        check_numbers(&at, profile)?;
        if mebibytes(profile.max_body_mb) == 0 {
            self.rules.objections.push(at.then("max_body_mb").problem(
                "0 does not mean \"no limit\": every body would get 413; give a size, or content_types = [] to take no bodies",
            ));
        }
        if profile.inspect_body_mb.map(mebibytes) == Some(0) {
            self.warnings.push(at.then("inspect_body_mb").problem(
                "0 does not mean \"no limit\": no body is inspected; leave the key out to inspect all",
            ));
        }
        if !profile.entropy_check
            && profile.entropy_threshold != Profile::default().entropy_threshold
        {
            let message = "this has no effect without entropy_check = true";
            self.warnings
                .push(at.then("entropy_threshold").problem(message));
        }
        let longest_string = profile
            .max_json_string_kb
            .map(|size| mebibytes(size / 1024.0));
        let mut compiled = plan::Profile {
            program: None,
            name: name.to_owned(),
            tenant: String::new(),
            signature_set: self.signature_set(profile.mode)?,
            deny_patterns: deny_patterns(&at.then("deny_patterns"), &profile.deny_patterns)?,
            exclusions: Vec::new(),
            custom_rules: Vec::new(),
            model: self.model(&at, profile)?,
            body_rules: Vec::new(),
            off_for_files: crs::TYPE_RULES.into(),
            own_hosts: own_hosts(&at.then("own_hosts"), &profile.own_hosts)?,
            block_status: profile.block_status,
            max_body: mebibytes(profile.max_body_mb),
            inspect_limit: profile.inspect_limit() as u32,
            inspect_ceiling: profile.inspect_ceiling() as u32,
            passes_rest: profile.inspect_body_mb.is_some(),
            max_fields: profile.max_fields,
            max_json_depth: profile.max_json_depth,
            max_json_string: longest_string.map_or(u32::MAX, |size| size as u32),
            max_expansion_ratio: profile.max_expansion_ratio,
            content_types: content_types(&at.then("content_types"), profile)?,
            entropy_threshold: profile.entropy_check.then_some(profile.entropy_threshold),
            on_malformed_body: profile.on_malformed_body,
            on_unknown_encoding: profile.on_unknown_encoding,
            on_overload: profile.on_overload,
        };
        let rules = match profile.has_rules() || !profile.crs_plugins.is_empty() {
            true => self.rules.add(&at, profile, &mut compiled)?,
            false => Facts::default(),
        };
        let mut checker = Checker {
            profile,
            loaded: &rules,
            warnings: &mut self.warnings,
        };
        compiled.exclusions = checker.exclusions(&at.then("exclusions"))?;
        custom::compile(&at.then("custom_rules"), &mut checker, &mut compiled)?;
        presets::apply(&at.then("presets"), profile, &mut compiled)?;
        for ((list, index, key), condition) in profile.conditions() {
            if condition.tag.is_some() && !self.rules.has_origins {
                let at = at.then(list).then(index).then(key).then("tag");
                let message = "tags come from [origins], which only Redan's own gateway has";
                self.rules.objections.push(at.problem(message));
            }
        }
        self.facts.insert(name.to_owned(), rules);
        Ok(compiled)
    }

    fn signature_set(&mut self, mode: Mode) -> Result<Option<usize>, Problem> {
        if mode != Mode::Off && self.signature_sets.iter().all(|(known, _)| *known != mode) {
            self.signature_sets.push((mode, signatures::compile(mode)?));
        }
        Ok(self
            .signature_sets
            .iter()
            .position(|(known, _)| *known == mode))
    }
}

fn check_numbers(at: &At, profile: &Profile) -> Result<(), Problem> {
    let numbers = [
        (
            "block_status",
            Some(profile.block_status.into()),
            400.0..=599.0,
        ),
        ("max_body_mb", Some(profile.max_body_mb), 0.0..=1_048_576.0),
        (
            "inspect_body_mb",
            profile.inspect_body_mb,
            0.0..=profile.max_inspect_mb(),
        ),
        (
            "max_fields",
            Some(profile.max_fields.into()),
            1.0..=4_000_000.0,
        ),
        (
            "max_json_depth",
            Some(profile.max_json_depth.into()),
            1.0..=MAX_JSON_DEPTH.into(),
        ),
        (
            "max_json_string_kb",
            profile.max_json_string_kb,
            0.001..=profile.max_inspect_mb() * 1024.0,
        ),
        (
            "max_expansion_ratio",
            Some(profile.max_expansion_ratio.into()),
            1.0..=1_000_000.0,
        ),
        (
            "entropy_threshold",
            Some(profile.entropy_threshold),
            1.0..=8.0,
        ),
    ];
    let least = profile.paranoia_level.unwrap_or(1).into();
    let tuning = [
        ("paranoia_level", profile.paranoia_level, 1.0..=4.0),
        (
            "detection_paranoia_level",
            profile.detection_paranoia_level,
            least..=4.0,
        ),
        (
            "inbound_anomaly_threshold",
            profile.inbound_anomaly_threshold,
            1.0..=1e9,
        ),
        (
            "outbound_anomaly_threshold",
            profile.outbound_anomaly_threshold,
            1.0..=1e9,
        ),
    ];
    if let Some((key, ..)) = tuning
        .iter()
        .find(|(_, value, _)| value.is_some() && !profile.has_rules())
    {
        return Err(at
            .then(*key)
            .problem("this sets a variable of the CRS, but the profile has no rules"));
    }
    let tuning = tuning.map(|(key, value, range)| (key, value.map(f64::from), range));
    for (key, value, range) in numbers.into_iter().chain(tuning) {
        if let Some(value) = value {
            within(&at.then(key), value, range)?;
        }
    }
    Ok(())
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

fn deny_patterns(at: &At, patterns: &[String]) -> Result<Literals, Problem> {
    match patterns
        .iter()
        .position(|pattern| pattern.trim().is_empty())
    {
        Some(index) => Err(at
            .then(index)
            .problem("an empty pattern would deny every request")),
        None => Ok(Literals::new(
            patterns.iter().map(|p| p.as_bytes().to_vec()).collect(),
        )),
    }
}

fn own_hosts(at: &At, given: &[String]) -> Result<Vec<String>, Problem> {
    let authority = |(index, text): (usize, &String)| {
        let text = text.trim();
        let port = text.rsplit_once(':').filter(|(host, port)| {
            port.parse::<u16>().is_ok() && (host.ends_with(']') || !host.contains(':'))
        });
        match (port.map_or(text, |(host, _)| host).parse(), port) {
            (Ok(HostPattern::Exact(host)), Some((_, port))) => Ok(format!("{host}:{port}")),
            (Ok(HostPattern::Exact(host)), None) => Ok(host),
            _ => Err(at.then(index).problem(format!(
                "{text:?} is not one name or address, such as \"10.0.0.5\" or \"10.0.0.5:8080\""
            ))),
        }
    };
    given.iter().enumerate().map(authority).collect()
}

fn content_types(at: &At, profile: &Profile) -> Result<Option<Vec<String>>, Problem> {
    let Some(given) = &profile.content_types else {
        return Ok(None);
    };
    let mut allowed = Vec::new();
    for (index, entry) in given.iter().enumerate() {
        let entry = entry.trim().to_ascii_lowercase();
        if entry == "default" {
            allowed.extend(DEFAULT_CONTENT_TYPES.map(String::from));
        } else if entry == "*"
            || MediaType::parse(entry.as_bytes()).is_some_and(|media| media.essence() == entry)
        {
            allowed.push(entry);
        } else {
            return Err(at.then(index).problem(format!(
                "{entry:?} is not a media type without parameters, such as \"application/json\" or \"image/*\""
            )));
        }
    }
    Ok(Some(allowed))
}
