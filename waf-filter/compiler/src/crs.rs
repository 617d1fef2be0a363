//! The OWASP Core Rule Set by name. Its files have paths that start with `@`, as in Coraza.

use crate::problem::At;
use crate::{Problem, Profile};

pub const MAJOR_VERSION: &str = "4";
pub const PLUGINS: [&str; 2] = ["nextcloud", "wordpress"];

pub const SETUP: &str = "@crs-setup.conf.example";
pub const RULES: &str = "@owasp_crs";
pub const PLUGIN_FOLDER: &str = "@crs_plugins";

/// The rules on a body's type, which say nothing about a file.
pub(crate) const TYPE_RULES: [u64; 7] = [
    920_340, 920_341, 920_420, 920_470, 920_480, 920_530, 920_640,
];

/// The settings that Coraza's users expect of the file that they include before the CRS.
const RECOMMENDED: &str = "SecRuleEngine DetectionOnly\nSecRequestBodyAccess On\n\
    SecResponseBodyAccess On\nSecResponseBodyMimeType text/plain text/html text/xml\n\
    SecResponseBodyLimit 524288\nSecResponseBodyLimitAction ProcessPartial\n";

/// The files that need no installation.
pub(crate) fn built_in(path: &str) -> Option<&'static str> {
    match path {
        "@coraza.conf-recommended" | "@recommended-conf" => Some(RECOMMENDED),
        "@crs-setup-conf" => Some("Include @crs-setup.conf.example\n"),
        _ => None,
    }
}

/// Whether `redan rules install` supplies this path.
pub fn is_installed_path(path: &str) -> bool {
    let first = path.split('/').next().unwrap_or_default();
    [SETUP, RULES, PLUGIN_FOLDER].contains(&first)
}

/// Patterns of files, each with the key that asks for it.
pub(crate) type Includes = Vec<(String, At)>;

/// What loads before the profile's own rules, and what after. So those can set the CRS's variables,
/// and switch its rules off for some requests.
pub(crate) fn includes(at: &At, profile: &Profile) -> Result<[Includes; 2], Problem> {
    let (version, named) = (at.then("crs"), at.then("crs_plugins"));
    match profile.crs.as_deref().map(str::trim) {
        None if profile.crs_plugins.is_empty() => return Ok(Default::default()),
        None => return Err(named.problem("plugins need crs = \"4\"")),
        Some(MAJOR_VERSION) => {}
        Some(_) => {
            return Err(version.problem(
                "write \"4\", for the release that `redan rules install` brings; load any other with `rules`",
            ));
        }
    }
    let mut plugins = named.each(&profile.crs_plugins, |name| {
        let known = PLUGINS
            .into_iter()
            .find(|own| own.eq_ignore_ascii_case(name));
        known.ok_or_else(|| {
            let known = PLUGINS.join(", ");
            format!("{name:?} is none of the plugins {known}; load any other with `rules`")
        })
    })?;
    plugins.sort_unstable();
    plugins.dedup();
    let of_plugins = |kind: &str| {
        let file = |name| {
            (
                format!("{PLUGIN_FOLDER}/{name}/*-{kind}.conf"),
                named.clone(),
            )
        };
        Vec::from_iter(plugins.iter().map(file))
    };
    Ok([
        [
            vec![(SETUP.to_owned(), version.clone())],
            of_plugins("config"),
        ]
        .concat(),
        [
            of_plugins("before"),
            vec![(format!("{RULES}/*.conf"), version)],
        ]
        .concat(),
    ])
}
