//! The smallest exclusion, and how exclusions are written.

use redan_compiler::Exclusion;
use redan_config::text::visible;
use serde::Serialize;

/// One rule, off for one field on one path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct FieldExclusion {
    pub rule: String,
    /// None for a rule that reads no field, such as one about the method.
    pub field: Option<String>,
    pub path: String,
}

impl FieldExclusion {
    /// `field` and `path` are a client's text, in which nothing may act as a wildcard unseen.
    pub fn new(rule: &str, field: Option<&str>, path: &[u8]) -> Self {
        Self {
            rule: rule.to_owned(),
            field: field.map(field_pattern),
            path: path_pattern(&String::from_utf8_lossy(path)),
        }
    }

    pub fn exclusion(&self) -> Exclusion {
        Exclusion {
            rule: vec![self.rule.clone()],
            field: self.field.iter().cloned().collect(),
            path: vec![self.path.clone()],
            ..Exclusion::default()
        }
    }
}

/// A place in an array says nothing about a field, so any will do.
pub fn field_pattern(label: &str) -> String {
    let Some((prefix, name)) = label.split_once(':') else {
        let is_whole = ["path", "uri", "body", "response-body"].contains(&label);
        return if is_whole {
            label.to_owned()
        } else {
            format!("{label}:*")
        };
    };
    // An audit record masks a key that may be data, but not those that lead to it.
    let name = &name.replace(".***", ".0");
    let is_odd = |c: char| c == '*' || c.is_control() || c == char::REPLACEMENT_CHARACTER;
    if name.contains(is_odd)
        || name.trim() != name
        || name.ends_with(':')
        || name.is_empty()
        || name.len() > 120
    {
        return format!("{prefix}:*");
    }
    let is_index = |step: &str| prefix == "json" && step.parse::<u32>().is_ok();
    let steps = name
        .split('.')
        .map(|step| if is_index(step) { "*" } else { step });
    let name = Vec::from_iter(steps).join(".");
    let is_index = |piece: &str| {
        piece
            .strip_suffix(']')
            .is_some_and(|n| n.parse::<u32>().is_ok())
    };
    let pieces = name
        .split('[')
        .map(|piece| if is_index(piece) { "*]" } else { piece });
    format!("{prefix}:{}", Vec::from_iter(pieces).join("["))
}

fn path_pattern(path: &str) -> String {
    let is_literal = |step: &str| {
        step.bytes()
            .all(|b| b.is_ascii_graphic() && !b"{}*?".contains(&b))
    };
    let steps = path.trim_end_matches('/').split('/').skip(1);
    // Servers differ on how many steps such a one is.
    let is_one = |step: &&str| {
        let step = step.to_ascii_lowercase();
        !step.is_empty()
            && !["%2f", "%5c", "%25", "%3f", "%23", "\\"]
                .iter()
                .any(|odd| step.contains(odd))
    };
    let clear = Vec::from_iter(steps.clone().take_while(is_one));
    let rest = (clear.len() < steps.count()).then_some("{*rest}");
    let is_literal = |step: &str| is_literal(step) && !step.contains(';') && !step.ends_with('.');
    let steps = clear
        .into_iter()
        .map(|step| if is_literal(step) { step } else { "{id}" });
    format!("/{}", Vec::from_iter(steps.chain(rest)).join("/"))
}

/// TOML and YAML have the same escapes.
fn quoted(text: &str) -> String {
    let escaped = text.chars().map(|character| match character {
        '"' | '\\' => format!("\\{character}"),
        ' '..='~' => character.to_string(),
        _ => format!("\\U{:08X}", u32::from(character)),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

/// An exclusion as it is written in `redan.toml`.
pub fn exclusion_toml(profile: &str, exclusion: &Exclusion) -> String {
    let is_bare = !profile.is_empty()
        && profile
            .bytes()
            .all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
    let profile = if is_bare {
        profile.to_owned()
    } else {
        quoted(profile)
    };
    let lines = keys(exclusion).map(|(key, value)| format!("{key} = {value}\n"));
    format!(
        "[[waf_profile.{profile}.exclusions]]\n{}",
        String::from_iter(lines)
    )
}

/// An exclusion as it is written in a WafPolicy.
pub fn exclusion_yaml(policy: &str, exclusion: &Exclusion) -> String {
    let keys = Vec::from_iter(keys(exclusion).map(|(key, value)| format!("{key}: {value}")));
    format!(
        "# In spec.exclusions of the WafPolicy {}\n- {}\n",
        visible(policy),
        keys.join("\n  ")
    )
}

/// Those that it has, each with one value or a list.
fn keys(exclusion: &Exclusion) -> impl Iterator<Item = (&'static str, String)> {
    let all = [
        ("rule", &exclusion.rule),
        ("field", &exclusion.field),
        ("path", &exclusion.path),
    ];
    all.into_iter().filter_map(|(key, values)| {
        match Vec::from_iter(values.iter().map(|value| quoted(value))).as_slice() {
            [] => None,
            [only] => Some((key, only.clone())),
            several => Some((key, format!("[{}]", several.join(", ")))),
        }
    })
}

/// Where an exclusion covers more than the requests that called for it suggest.
pub fn cautions(exclusion: &Exclusion) -> impl Iterator<Item = String> {
    let is_any_field = exclusion.field.iter().any(|field| field.ends_with(":*"));
    let cautions = [
        exclusion
            .field
            .is_empty()
            .then(|| "this is for every field, as the rule names none".to_owned()),
        is_any_field.then(|| {
            "this is for every such field, as the one that matched has no fixed name".to_owned()
        }),
    ];
    let anywhere = exclusion
        .path
        .iter()
        .filter(|path| path.split('/').skip(1).all(|step| step.starts_with('{')));
    let anywhere =
        anywhere.map(|path| format!("{path} also covers other parts of the site, such as /login"));
    cautions.into_iter().flatten().chain(anywhere)
}
