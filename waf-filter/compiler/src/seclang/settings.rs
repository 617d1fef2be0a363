//! The directives that configure the engine.

use redan_engine::seclang::{Mode, Settings};

use super::syntax::{Directive, Word};
use super::words::number;
use crate::Problem;
use crate::problem::did_you_mean;

#[rustfmt::skip]
const SUPPORTED: [&str; 27] = [
    "SecRule", "SecAction", "SecMarker", "SecDefaultAction", "Include", "IncludeOptional",
    "SecRuleRemoveById", "SecRuleRemoveByTag", "SecRuleRemoveByMsg", "SecRuleUpdateActionById",
    "SecRuleUpdateTargetById", "SecRuleUpdateTargetByTag", "SecRuleUpdateTargetByMsg",
    "SecRuleEngine", "SecRequestBodyAccess", "SecRequestBodyLimit", "SecRequestBodyLimitAction",
    "SecRequestBodyNoFilesLimit", "SecRequestBodyJsonDepthLimit", "SecResponseBodyAccess",
    "SecResponseBodyLimit", "SecResponseBodyLimitAction", "SecResponseBodyMimeType",
    "SecUploadFileLimit", "SecWebAppId", "SecCollectionTimeout", "SecComponentSignature",
];

/// Directives by the start of their name, with the reason why they have no effect here.
const WITHOUT_EFFECT: [(&[&str], &str); 9] = [
    (
        &["secaudit", "secdebuglog", "secguardianlog"],
        "each event is one JSON line in Envoy's log",
    ),
    (
        &[
            "sectmp",
            "secdatadir",
            "secupload",
            "secrequestbodyinmemory",
            "secchrootdir",
        ],
        "the filter has no disk",
    ),
    (&["secpcrematchlimit"], "matching has its own bounds"),
    (
        &["secargumentslimit"],
        "all arguments are inspected, up to the profile's max_fields",
    ),
    (&["secunicode"], "only full-width forms are mapped to ASCII"),
    (&["secgeolookupdb"], "name the database in [origins]"),
    (
        &["secrxprefilter"],
        "the prefilter is always on, and changes no result",
    ),
    (
        &[
            "secremoterules",
            "secgsblookupdb",
            "sechttpblkey",
            "secstatusengine",
        ],
        "the filter has no database and calls no service",
    ),
    (
        &[
            "secconn",
            "secreadstatelimit",
            "secwritestatelimit",
            "secserversignature",
            "secsensorid",
            "secstream",
            "seccontentinjection",
            "sechash",
            "secxmlexternalentity",
            "seccookie",
            "secinterceptonerror",
            "secruleinheritance",
            "secruleperftime",
            "seccachetransformations",
            "secdisablebackendcompression",
            "secparsexmlintoargs",
        ],
        "Redan has no such setting",
    ),
];

/// The settings, and those that the profile's own limits must agree with.
#[derive(Default)]
pub struct Configured {
    pub settings: Settings,
    pub request_limit_word: Option<Word>,
    pub json_depth: Option<(u32, Word)>,
    pub response_limit: Option<(u64, Word)>,
    pub rejects_large_response: Option<bool>,
    has_response_types: bool,
}

impl Configured {
    /// Applies a directive, and returns a warning if it has less effect than it says.
    pub fn set(&mut self, directive: &Directive) -> Result<Option<Problem>, Problem> {
        let settings = &mut self.settings;
        let value = || directive.exactly("one value").map(|[value]| value);
        let rejects = || choice(value()?, &[("Reject", true), ("ProcessPartial", false)]);
        let name = directive.name.text().to_ascii_lowercase();
        match name.as_str() {
            "secruleengine" => settings.mode = mode(value()?)?,
            "secrequestbodyaccess" => settings.request_body = switch(value()?)?,
            "secrequestbodylimit" => {
                settings.request_limit = number(value()?)?;
                self.request_limit_word = Some(value()?.clone());
            }
            "secrequestbodylimitaction" => settings.rejects_large_request = rejects()?,
            "secrequestbodynofileslimit" => settings.no_files_limit = number(value()?)?,
            "secrequestbodyjsondepthlimit" => {
                self.json_depth = Some((number(value()?)?, value()?.clone()))
            }
            "secuploadfilelimit" => {
                settings.file_limit = number(value()?)?;
                let message =
                    "0 does not mean \"no limit\": any uploaded file sets MULTIPART_STRICT_ERROR";
                return Ok((settings.file_limit == 0).then_some(value()?.problem(message)));
            }
            "secresponsebodyaccess" => settings.response_body = switch(value()?)?,
            "secresponsebodylimitaction" => self.rejects_large_response = Some(rejects()?),
            "secresponsebodylimit" => {
                self.response_limit = Some((number(value()?)?, value()?.clone()));
            }
            "secresponsebodymimetype" | "secresponsebodymimetypesclear" => {
                if !std::mem::replace(&mut self.has_response_types, true) || name.ends_with("clear")
                {
                    settings.response_types.clear();
                }
                let types = directive
                    .arguments
                    .iter()
                    .flat_map(|word| word.text().split_whitespace());
                settings.response_types.extend(types.map(String::from));
            }
            "secwebappid" => settings.web_app_id = value()?.unescaped(),
            "seccollectiontimeout" => settings.collection_timeout = number(value()?)?,
            // These say what is so already, or only name the rule set.
            "seccomponentsignature" => {}
            "seccookieformat" if value()?.is("0") => {}
            "secxmlexternalentity" if value()?.is("off") => {}
            "secargumentseparator" => choice(value()?, &[("&", ())])?,
            _ => {
                let mut groups = WITHOUT_EFFECT.iter();
                let group =
                    groups.find(|(starts, _)| starts.iter().any(|start| name.starts_with(start)));
                let (_, reason) = group.ok_or_else(|| unknown(&directive.name))?;
                let message = format!("{} has no effect: {reason}", directive.name.text());
                return Ok(Some(directive.name.problem(message)));
            }
        }
        Ok(None)
    }
}

/// A limit of 0, which means "no limit" to some versions of ModSecurity and "nothing" to others.
pub fn zero_limit(directive: &Directive) -> Option<Problem> {
    let effect = match directive.name.text().to_ascii_lowercase().as_str() {
        "secrequestbodylimit" | "secrequestbodynofileslimit" => "every body would be too large",
        "secresponsebodylimit" => "every response would be too large",
        "secrequestbodyjsondepthlimit" => "any nested JSON would be refused",
        "seccollectiontimeout" => "collections would keep nothing",
        _ => return None,
    };
    let value = directive
        .arguments
        .first()
        .filter(|value| number(value) == Ok(0u64))?;
    Some(value.problem(format!(
        "0 does not mean \"no limit\": {effect}; give a number, or leave the directive out"
    )))
}

pub fn unknown(name: &Word) -> Problem {
    name.problem(format!(
        "unknown directive {:?}{}",
        name.text(),
        did_you_mean(name.text(), SUPPORTED)
    ))
}

pub fn mode(word: &Word) -> Result<Mode, Problem> {
    choice(
        word,
        &[
            ("On", Mode::On),
            ("Off", Mode::Off),
            ("DetectionOnly", Mode::DetectionOnly),
        ],
    )
}

pub fn switch(word: &Word) -> Result<bool, Problem> {
    choice(
        word,
        &[
            ("On", true),
            ("Off", false),
            ("true", true),
            ("false", false),
        ],
    )
}

pub fn choice<T: Copy>(word: &Word, choices: &[(&str, T)]) -> Result<T, Problem> {
    let found = choices.iter().find(|(name, _)| word.is(name));
    found.map(|&(_, value)| value).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
        word.problem(format!("expected {}", names.join(" or ")))
    })
}
