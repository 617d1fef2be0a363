//! One version of a policy with its rule files, and the profile that it gives.

use std::collections::BTreeMap;

use redan_compiler::{Problem, Profile, Step};
use redan_config::text::hex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::inheritance::merge;
use crate::spec::take;
use crate::{Kind, Spec};

/// The most that a policy's settings and files can have. The teams of a Gateway share a compiler.
const MAX_BYTES: usize = 512 << 10;
/// The file that holds `directives`, so that they find the policy's other files beside them.
const DIRECTIVES: &str = "directives";
/// The keys that take one value or a list.
const LISTS: [&str; 4] = ["presets", "crs_plugins", "rules", "directives"];

/// Those that the compiler works into a profile's SecLang program.
const RULE_SET_KEYS: [&str; 9] = [
    "crs",
    "crs_plugins",
    "rules",
    "paranoia_level",
    "detection_paranoia_level",
    "inbound_anomaly_threshold",
    "outbound_anomaly_threshold",
    "max_body_mb",
    "inspect_body_mb",
];

/// The controller stores this, so its form is part of its record's format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Content {
    settings: Map<String, Value>,
    may_loosen: Vec<String>,
    /// All are in one folder, named for their hash. Paths are never resolved, so no rule can name a
    /// file outside it, and equal rules have equal paths.
    pub files: BTreeMap<String, String>,
}

/// What a policy amounts to under its baseline.
pub struct Effective {
    pub settings: Settings,
    pub is_enabled: bool,
    /// The keys that would loosen the baseline without its leave, and so do not count.
    pub forbidden: Vec<String>,
}

pub enum Settings {
    Waf {
        profile: Box<Profile>,
        shadow: bool,
    },
    Cache {
        profile: Box<redan_cache_core::Profile>,
        max_memory_mb: Option<u32>,
    },
}

impl Content {
    /// `files` are the keys of its ConfigMaps.
    pub fn new(
        kind: Kind,
        spec: &Spec,
        mut files: BTreeMap<String, String>,
    ) -> Result<Self, String> {
        let mut settings = spec.settings.clone();
        let bytes =
            json!(settings).to_string().len() + files.values().map(String::len).sum::<usize>();
        if bytes > MAX_BYTES {
            let (kib, most) = (bytes.div_ceil(1024), MAX_BYTES >> 10);
            return Err(format!(
                "the policy and its files have {kib} KiB, and may have {most}"
            ));
        }
        if kind == Kind::Waf {
            // The profile reads each as a list, so its own form of them is the one to merge.
            let read = json!(waf(&mut settings.clone())?.0);
            for key in LISTS
                .into_iter()
                .filter(|key| spec.settings.contains_key(*key))
            {
                settings.insert(key.to_owned(), read.get(key).cloned().unwrap_or(json!([])));
            }
            files = gather_rules(&mut settings, files)?;
        }
        let may_loosen = spec.may_loosen.clone();
        Ok(Self {
            settings,
            may_loosen,
            files,
        })
    }

    pub fn effective(&self, kind: Kind, baseline: Option<&Self>) -> Result<Effective, String> {
        let (mut settings, forbidden) = match baseline {
            None => (self.settings.clone(), Vec::new()),
            Some(baseline) => {
                let merged = merge(
                    kind,
                    (&baseline.settings, &baseline.may_loosen),
                    &self.settings,
                );
                (merged.settings, merged.forbidden)
            }
        };
        let is_enabled = take(&mut settings, "enabled")?.unwrap_or(true);
        let settings = match kind {
            Kind::Waf => {
                let (profile, shadow) = waf(&mut settings)?;
                let profile = profile.into();
                Settings::Waf { profile, shadow }
            }
            Kind::Cache => {
                let max_memory_mb = take(&mut settings, "max_memory_mb")?;
                let profile: redan_cache_core::Profile = read(kind, settings)?;
                profile
                    .check()
                    .map_err(|error| kind.respell(&error.to_string()))?;
                let profile = profile.into();
                Settings::Cache {
                    profile,
                    max_memory_mb,
                }
            }
        };
        Ok(Effective {
            settings,
            is_enabled,
            forbidden,
        })
    }

    pub(crate) fn allowing_all(self) -> Self {
        let may_loosen = vec!["*".to_owned()];
        Self { may_loosen, ..self }
    }

    /// Equal for policies that can share their compiled rules under one baseline.
    pub fn rule_set(&self) -> String {
        json!(RULE_SET_KEYS.map(|key| self.settings.get(key))).to_string()
    }

    /// The folder of its files, with its slash.
    pub fn folder(&self) -> Option<&str> {
        self.files.keys().next()?.split_inclusive('/').next()
    }

    /// A compiler's problem with this policy, in the policy's own words.
    pub fn describe(&self, baseline: Option<&Self>, problem: &Problem) -> String {
        let mut problem = problem.clone();
        // It starts with `profiles` and the name, and counts `rules` with the baseline's.
        problem.path.drain(..problem.path.len().min(2));
        if problem.path.first() == Some(&Step::from("rules")) {
            problem.path.truncate(1);
        }
        let mut text = Kind::Waf.respell(&problem.to_string());
        for (content, name) in [(Some(self), ""), (baseline, "the Gateway's ")] {
            if let Some(folder) = content.and_then(Self::folder) {
                text = text.replace(folder, name);
            }
        }
        text
    }
}

fn waf(settings: &mut Map<String, Value>) -> Result<(Profile, bool), String> {
    settings.remove("enabled");
    let shadow = take(settings, "shadow")?.unwrap_or(false);
    Ok((read(Kind::Waf, std::mem::take(settings))?, shadow))
}

/// Tries each key alone, so that a message can name it.
fn read<T: serde::de::DeserializeOwned>(
    kind: Kind,
    settings: Map<String, Value>,
) -> Result<T, String> {
    T::deserialize(&settings).map_err(|error| {
        let fails = |(key, value): &(String, Value)| T::deserialize(json!({key: value})).is_err();
        let key = settings
            .clone()
            .into_iter()
            .find(fails)
            .unwrap_or_default()
            .0;
        kind.respell(&format!("{key}: {error}"))
    })
}

/// Moves `directives` among the files, and the files into their folder.
fn gather_rules(
    settings: &mut Map<String, Value>,
    mut files: BTreeMap<String, String>,
) -> Result<BTreeMap<String, String>, String> {
    let has_rule_file = files.keys().any(|name| name.ends_with(".conf"));
    let usual = Vec::from_iter(has_rule_file.then(|| "*.conf".to_owned()));
    let mut rules: Vec<String> = take(settings, "rules")?.unwrap_or(usual);
    let directives: Vec<String> = take(settings, "directives")?.unwrap_or_default();
    let directives = directives.join("\n");
    if !directives.trim().is_empty() {
        if files.insert(DIRECTIVES.to_owned(), directives).is_some() {
            return Err(format!("a ConfigMap has the key `{DIRECTIVES}`; rename it"));
        }
        rules.push(DIRECTIVES.to_owned());
    }
    let model: Option<String> = take(settings, "model")?;
    if rules.is_empty() && model.is_none() {
        return match files.is_empty() {
            true => Ok(files),
            false => Err("no rule reads the ConfigMaps: no key ends in `.conf`, so name the files in `rules`".to_owned()),
        };
    }
    let folder = hex(&Sha256::digest(json!(files).to_string())[..16]);
    let place = |path: &str| match path.trim() {
        installed if installed.starts_with('@') => installed.to_owned(),
        own => format!("{folder}/{own}"),
    };
    let placed = rules.iter().map(|path| place(path));
    settings.extend((!rules.is_empty()).then(|| ("rules".to_owned(), placed.collect())));
    settings.extend(model.map(|path| ("model".to_owned(), place(&path).into())));
    Ok(files
        .into_iter()
        .map(|(name, text)| (place(&name), text))
        .collect())
}

#[cfg(test)]
mod tests {
    use redan_compiler::Incremental;

    use super::*;

    fn content(spec: Value, files: &[(&str, &str)]) -> Result<Content, String> {
        let files = files.iter().map(|&(name, text)| (name.into(), text.into()));
        Content::new(Kind::Waf, &Spec::parse(Kind::Waf, &spec)?, files.collect())
    }

    fn check(compiler: &mut Incremental, content: &Content) -> Result<(), String> {
        let Settings::Waf { profile, .. } = content.effective(Kind::Waf, None)?.settings else {
            unreachable!()
        };
        compiler.add_files(&content.files);
        let checked = compiler.check("p", &profile).map(drop);
        checked.map_err(|problem| content.describe(None, &problem))
    }

    #[test]
    fn a_model_comes_from_a_config_map() {
        let model = redan_compiler::model::write(&Default::default());
        let with = |text| content(json!({"model": "site.model"}), &[("site.model", text)]).unwrap();
        check(&mut Incremental::default(), &with(&model)).unwrap();
        let fault = check(&mut Incremental::default(), &with("x")).unwrap_err();
        assert!(
            fault.starts_with("model: cannot read \"site.model\""),
            "{fault}"
        );
    }

    #[test]
    fn a_fault_is_told_in_the_policys_own_words() {
        let broken = [("a.conf", "# fine\r\nSecRule ARGS \"@rx (\" id:1\r\n")];
        for (spec, files, expected) in [
            (json!({}), &broken[..], "a.conf:2:"),
            (
                json!({"directives": ["", "SecRul x"]}),
                &[],
                "directives:2:1: ",
            ),
            (
                json!({"rules": "b.conf"}),
                &broken,
                "rules: cannot read \"b.conf\"",
            ),
            (
                json!({"maxJsonDepth": 0}),
                &[],
                "maxJsonDepth: 0 is not between",
            ),
            (
                json!({"customRules": [{"name": "a b", "action": "log"}]}),
                &[],
                "customRules[0].name: ",
            ),
            (json!({"presets": {"a": 1}}), &[], "presets: invalid type"),
            (
                json!({}),
                &[("words.txt", "a")],
                "no rule reads the ConfigMaps",
            ),
            (
                json!({}),
                &[("a.conf", &"#".repeat(600 << 10))],
                "the policy and its files have 601 KiB",
            ),
        ] {
            let checked =
                content(spec, files).and_then(|own| check(&mut Incremental::default(), &own));
            let message = checked.unwrap_err();
            assert!(message.starts_with(expected), "{message}");
        }
    }

    #[test]
    fn the_names_of_headers_keep_their_case_and_underscores() {
        let rule =
            json!({"name": "r", "action": "log", "when": {"query": {"userId": "1", "a_b": "2"}}});
        let content = content(json!({"customRules": [rule]}), &[]).unwrap();
        assert_eq!(content.settings["custom_rules"], json!([rule]));
    }

    #[test]
    fn rules_read_their_own_files_and_no_others() {
        let mut compiler = Incremental::default();
        let reading = |path: &str| json!({"directives": format!("SecRule ARGS \"@pmFromFile {path}\" id:1,deny")});
        let theirs = content(reading("secret.txt"), &[("secret.txt", "word")]).unwrap();
        assert_eq!(check(&mut compiler, &theirs), Ok(()));
        let folder = theirs.folder().unwrap();
        for path in [
            "secret.txt",
            "/etc/passwd",
            "*/secret.txt",
            "../*/secret.txt",
            &format!("../{folder}secret.txt"),
            &format!("{folder}secret.txt"),
        ] {
            for spec in [
                reading(path),
                json!({"rules": path}),
                json!({"directives": format!("Include {path}")}),
            ] {
                let message = check(&mut compiler, &content(spec, &[]).unwrap()).unwrap_err();
                assert!(
                    message.contains("cannot read") || message.contains("no file matches"),
                    "{path}: {message}"
                );
            }
        }
    }
}
