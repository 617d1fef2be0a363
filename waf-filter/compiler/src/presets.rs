//! What well-known applications need, as `waf-filter/presets` describes it.

use std::sync::LazyLock;

use redan_engine::condition::Scope;
use redan_engine::exclusion;
use redan_engine::plan::{self, Bodies, BodyRule};
use serde::Deserialize;

use crate::condition::{self, Condition};
use crate::lenient::Texts;
use crate::policy::mebibytes;
use crate::problem::{At, did_you_mean};
use crate::{Exclusion, Mode, Problem, Profile, exclusions};

/// The CRS's rule on methods, and those that it allows by default.
const METHOD_RULE: &str = "911100";
const USUAL_METHODS: [&str; 4] = ["GET", "HEAD", "POST", "OPTIONS"];

/// `waf-filter/presets/README.md` describes the keys.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Preset {
    pub name: String,
    pub description: String,
    pub methods: Vec<String>,
    bodies: Vec<Uploads>,
    pub exclusions: Vec<Exclusion>,
    pub exclusions_beside_signatures: Vec<Exclusion>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Uploads {
    when: Condition,
    #[serde(default)]
    files: bool,
    max_body_mb: f64,
}

pub fn all() -> &'static [Preset] {
    static ALL: LazyLock<Vec<Preset>> = LazyLock::new(|| {
        let json = include_bytes!(concat!(env!("OUT_DIR"), "/presets.json"));
        serde_json::from_slice(json).unwrap_or_default()
    });
    &ALL
}

pub fn find(name: &str) -> Result<&'static Preset, String> {
    let (name, names) = (name.trim(), || all().iter().map(|own| own.name.as_str()));
    let found = all().iter().find(|own| own.name.eq_ignore_ascii_case(name));
    found.ok_or_else(|| {
        let (known, hint) = (Vec::from_iter(names()), did_you_mean(name, names()));
        format!("{name:?} is none of the presets {}{hint}", known.join(", "))
    })
}

/// The profile's presets. The compiler reports a name that is none.
pub fn of(profile: &Profile) -> impl Iterator<Item = &'static Preset> {
    profile.presets.iter().filter_map(|name| find(name).ok())
}

/// The most of a body that the WAF may hold under this profile, with the route's own limit if it has
/// one. Envoy's buffer limit for the route must exceed this.
pub fn inspect_limit(profile: &Profile, max_body_mb: Option<f64>) -> u64 {
    let raised = of(profile).flat_map(|preset| &preset.bodies);
    let most = raised.fold(profile.max_body_mb, |most, own| most.max(own.max_body_mb));
    (profile.inspect_ceiling()).min(mebibytes(max_body_mb.unwrap_or(most)))
}

pub(crate) fn apply(
    at: &At,
    profile: &Profile,
    compiled: &mut plan::Profile,
) -> Result<(), Problem> {
    for preset in at.each(&profile.presets, find)? {
        for uploads in &preset.bodies {
            compiled.body_rules.push(BodyRule {
                scope: condition::scope(at, Some(&uploads.when), None)?,
                bodies: Bodies {
                    are_files: uploads.files,
                    max_len: Some(mebibytes(uploads.max_body_mb.max(profile.max_body_mb))),
                },
            });
        }
        let source = format!("preset {}", preset.name);
        let beside = (preset.exclusions_beside_signatures.iter())
            .filter(|_| profile.mode != Mode::Off && profile.has_rules());
        for given in preset.exclusions.iter().chain(beside) {
            compiled
                .exclusions
                .push(exclusions::convert(at, given, &source)?);
        }
        if profile.has_rules() && !preset.methods.is_empty() {
            compiled.exclusions.push(exclusion::Exclusion {
                rules: vec![METHOD_RULE.to_owned()],
                fields: Vec::new(),
                scope: preset.with_its_methods(at)?,
                source,
            });
        }
    }
    Ok(())
}

impl Preset {
    fn with_its_methods(&self, at: &At) -> Result<Scope, Problem> {
        let methods = [&USUAL_METHODS.map(String::from)[..], &self.methods].concat();
        let when = Condition {
            method: Some(Texts(methods)),
            ..Condition::default()
        };
        condition::scope(at, Some(&when), None)
    }
}
