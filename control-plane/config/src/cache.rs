//! `[cache]` and `[cache_profile.NAME]`, as the cache filter's configuration.

use redan_cache_core::{BypassRules, Config, ConfigError, Profile};
use redan_compiler::Step;

use crate::diagnostic::{Fault, at};
use crate::{CacheProfile, Route, schema};

impl CacheProfile {
    /// Its name in the filter. The prefix keeps users' names apart from the built-in profile, and
    /// from `default`, which the filter would give to every route that it does not know.
    fn id(&self) -> String {
        match self {
            Self::BuiltIn => "static_cache".to_owned(),
            Self::Named(name) => format!("profile_{name}"),
        }
    }
}

pub(super) fn built_in(file: &schema::File) -> Profile {
    Profile {
        strip_cookies: Vec::from_iter(crate::challenge::cookie(file)),
        default_ttl_secs: 3600,
        heuristic_percent: 0,
        store_errors: false,
        stale_if_unreachable_secs: 0,
        bypass: BypassRules {
            headers: vec!["authorization".to_owned()],
            ..BypassRules::default()
        },
        ..Profile::default()
    }
}

pub(super) fn validate(
    file: &schema::File,
    routes: &[Route],
    warnings: &mut Vec<Fault>,
) -> Result<Config, Fault> {
    let mut config = Config {
        // Listed even if unused: with no profile at all, the filter caches every route.
        profiles: [(CacheProfile::BuiltIn.id(), built_in(file))].into(),
        routes: routes.iter().filter_map(binding).collect(),
        purge_token_sha256: (file.cache.purge_token_sha256.as_ref())
            .map(|hash| hash.trim().to_ascii_lowercase()),
        ..Config::default()
    };
    config.max_memory_mb = file.cache.max_memory_mb.unwrap_or(config.max_memory_mb);
    // The order of routes in the file has no meaning, so it must not change a version.
    config.routes.sort_by(|a, b| a.name.cmp(&b.name));

    for (name, profile) in &file.cache_profile {
        check(name, profile)?;
        if profile.max_ttl_secs == Some(0) {
            let message = "0 does not mean \"no limit\": no response is ever fresh";
            let warning = Fault::new(at!["cache_profile", name.as_str(), "max_ttl_secs"], message);
            warnings.push(warning.help("leave the key out for no limit"));
        }
        let id = CacheProfile::Named(name.clone()).id();
        if config.routes.iter().any(|route| route.profile == id) {
            config.profiles.insert(id, profile.clone());
        } else if !file.implies(name, &file.cache_profile) {
            let message = format!("no route uses the profile `{name}`, so it caches nothing");
            let warning = Fault::new(at!["cache_profile", name.as_str()], message);
            warnings.push(warning.help(format!("add `cache_profile = \"{name}\"` to a route")));
        }
    }
    let cached = routes.iter().filter(|route| route.cache_profile.is_some());
    warnings.extend(cached.filter_map(misleading_edit));
    if !file.is_gateway() {
        // Its routes have no names in Envoy. `policies` selects them.
        config.routes.clear();
    }
    // The filter's own check, so that what passes here cannot be refused there.
    config.check().map_err(in_file)?;
    Ok(config)
}

/// The cache judges a response as the route has edited it.
fn misleading_edit(route: &Route) -> Option<Fault> {
    let edits = &route.action.response_headers;
    let mut guards = ["cache-control", "cdn-cache-control", "set-cookie", "vary"].into_iter();
    let message = if edits.gives("set-cookie") {
        "every response of this route sets a cookie, so none is cached".to_owned()
    } else {
        let name = guards.find(|name| edits.replaces(name))?;
        format!(
            "the cache obeys this edit of `{name}`, so it shares what a visitor without credentials \
             gets, even if the upstream says that it was made for one user"
        )
    };
    Some(Fault::new(
        at!["route", route.index, "response_headers"],
        message,
    ))
}

/// Whether an edit can hide that the upstream made a response for one user.
fn edits_caching(route: &Route) -> bool {
    let edits = &route.action.response_headers;
    let (grants, guards) = (
        ["cache-control", "cdn-cache-control", "expires"],
        ["set-cookie", "set-cookie2", "vary"],
    );
    (grants.iter()).any(|name| edits.gives(name) || edits.replaces(name))
        || guards.iter().any(|name| edits.replaces(name))
}

fn binding(route: &Route) -> Option<redan_cache_core::Route> {
    Some(redan_cache_core::Route {
        name: route.name.clone(),
        profile: route.cache_profile.as_ref()?.id(),
        upstream: None,
        edits_caching: edits_caching(route),
    })
}

fn check(name: &str, profile: &Profile) -> Result<(), Fault> {
    profile.check().map_err(|error| {
        let mut place = at!["cache_profile", name];
        place.extend(error.key.split('.').map(Step::from));
        Fault::new(place, error.to_string())
    })
}

pub(super) fn in_file(error: ConfigError) -> Fault {
    let place = match error {
        ConfigError::Budget(_) => at!["cache", "max_memory_mb"],
        // What stands there may be the token itself, so its line is not quoted.
        ConfigError::PurgeToken => at!["cache"],
        _ => at![],
    };
    Fault::new(place, error.to_string())
}

#[cfg(test)]
mod tests {
    use redan_cache_core::Routes;

    use crate::Config;

    const FILE: &str = "[server]
listen_http = '127.0.0.1:8080'
[upstreams]
app = ':8000'
[[route]]
path = '/a'
upstream = 'app'
mode = 'static_cache'
[[route]]
path = '/b'
upstream = 'app'
mode = 'static_cache'
cache_profile = 'pages'
[cache_profile.pages]
default_ttl_secs = 5
";

    #[test]
    fn a_named_profile_wins_and_no_name_has_a_meaning_of_its_own() {
        for name in ["pages", "default", "static_cache"] {
            let config = Config::from_text(&FILE.replace("pages", name)).unwrap();
            let routes = Routes::new(&config.cache);
            let lifetime = |route: &[u8]| {
                let facts = redan_routing::Facts {
                    route,
                    metadata: &|_, _| None,
                    authority: b"a.test",
                    target: b"/",
                };
                Some(routes.get(routes.choose(&facts)).0?.default_ttl_secs)
            };
            let lifetimes = [lifetime(b"/a"), lifetime(b"/b"), lifetime(b"/unknown")];
            assert_eq!(lifetimes, [Some(3600), Some(5), None], "{name}");
            assert!(config.warnings.is_empty());
        }
    }

    #[test]
    fn an_unused_profile_gets_a_warning() {
        let text = format!("{FILE}[cache_profile.static_cache]\n");
        let warning = Config::from_text(&text).unwrap().warnings[0].to_string();
        assert!(warning.contains(":16:1: no route uses"), "{warning}");
    }

    #[test]
    fn each_fault_names_its_line_and_cause() {
        let third_route = "[[route]]\npath = '/c'\nupstream = 'app'\ncache_profile = 'page'";
        for (added, line, cause) in [
            ("max_ttl_secs = 4", 16, "less than `default_ttl_secs`"),
            ("Max_Variants = 0", 16, "from 1 to 128"),
            ("max_ttl_secs = -1", 16, "not a whole number"),
            ("max_ttl = 9", 16, "did you mean `max_ttl_secs`?"),
            ("\nbypass.paths = ['admin']", 17, "lacks its `/`"),
            ("[cache_profile.x.key]\nheaders = ['a:']", 17, "cannot hold"),
            ("[cache]\npurge_token_sha256 = 'hunter2'", 16, "64 hexa"),
            (third_route, 19, "did you mean `pages`?"),
        ] {
            let error = Config::from_text(&format!("{FILE}{added}")).err().unwrap();
            let error = error.to_string();
            assert!(error.contains(&format!("(built-in):{line}:")), "{error}");
            assert!(error.contains(cause), "{error}");
            assert!(!error.contains("hunter2"), "{error}");
        }
    }
}
