//! Checks and compiles one profile.

use redan_engine::anomaly::Model;
use redan_engine::body::media_type::MediaType;
use redan_engine::matching::Literals;
use redan_engine::plan;
use redan_routing::HostPattern;

use super::{Builder, within};
use crate::exclusions::Checker;
use crate::policy::{MAX_JSON_DEPTH, mebibytes};
use crate::problem::At;
use crate::seclang::Facts;
use crate::{CustomAction, Mode, Problem, Profile, crs, custom, presets, signatures};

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

impl Builder<'_> {
    fn model(&mut self, at: &At, profile: &Profile) -> Result<Option<Model>, Problem> {
        for ((list, index, key), condition) in profile.conditions() {
            let rule = (profile.custom_rules.get(index)).filter(|_| list == "custom_rules");
            let objects = rule.is_some_and(|rule| rule.action != CustomAction::Skip);
            // A body can still raise the score of a request that was let off for its head.
            let cause = match condition.anomaly_above {
                Some(_) if key != "when" || !objects => {
                    "this is only for the `when` of a custom rule that blocks, challenges or logs"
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
        for (key, value) in [
            ("challenge_bits", profile.challenge_bits),
            ("challenge_secs", profile.challenge_secs),
        ] {
            if value.is_some() && !profile.has_challenge() {
                let message =
                    "this has no effect without a custom rule with action = \"challenge\"";
                self.warnings.push(at.then(key).problem(message));
            }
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
            "challenge_bits",
            profile.challenge_bits.map(f64::from),
            8.0..=26.0,
        ),
        (
            "challenge_secs",
            profile.challenge_secs.map(f64::from),
            60.0..=86_400.0,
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
