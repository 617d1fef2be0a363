//! A `redan.toml`. It is refused with a message, or else translates, and always to the same bytes.

use std::sync::Arc;

use redan_config::Config;
use redan_translate::{Revision, RuntimeState, offer};

use super::check_diagnostic;

/// Parts of the keys and directives that name files, and TOML's escape, which could disguise them.
/// A text with one is only parsed, so that the fuzzer reads nothing from this machine.
const NAMES_FILES: [&str; 10] = [
    "_path", "file", "root", "rules", "include", "list", "origins", "@pmf", "matchf", "\\",
];

pub fn check(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let lower_case = text
        .to_ascii_lowercase()
        .replace("listen", "")
        .replace("profile", "");
    if NAMES_FILES.iter().any(|part| lower_case.contains(part)) {
        return redan_config::parse(&text)
            .inspect_err(check_diagnostic)
            .is_ok();
    }
    let Ok(config) = Config::from_text(&text).inspect_err(check_diagnostic) else {
        return false;
    };
    config.warnings.iter().for_each(check_diagnostic);
    let (config, sites) = (Arc::new(config), Default::default());
    let revision = Arc::new(Revision { config, sites });
    let versions = || {
        let offer = offer(&revision, &RuntimeState::default(), &Default::default());
        Vec::from_iter(
            offer
                .unwrap()
                .feeds
                .values()
                .map(|snapshot| snapshot.version()),
        )
    };
    assert_eq!(versions(), versions());
    true
}

pub fn seeds() -> Vec<Vec<u8>> {
    let start = "[server]\nlisten_http = '127.0.0.1:8080'\ntrusted_proxies = ['10.0.0.0/8']\n\
        [upstreams]\napp = ':3000'\npool = { endpoints = [':3001', { url = ':3002', weight = 2 }] }\n\
        [[route]]\npath = '/{*rest}'\nupstream = 'app'\n";
    let rests = [
        "mode = 'static_cache'\n[[route]]\nhosts = ['*.a.test']\npath = '/old/{id}'\nredirect = '/new/{id}'",
        "rate_limit_rps = 2.5\nallow = ['192.0.2.0/24']\nresponse_headers = { set = { x-a = 'b' } }",
        "[[route]]\npath = '/v1/{*rest}'\nupstream = 'pool'\nrewrite = '/{*rest}'\nmethods = ['GET']",
        "[compression]\nalgorithms = ['GZip']\n[limits]\n[security_headers]\n[bans]\n[tarpit]",
        "waf_profile = 'a'\ncache_profile = 'a'\n[waf_profile.a]\nmode = 'off'\n[cache_profile.a]",
        "waf_profile = 'a'\n[waf_profile.a]\nmode = 'off'\nmax_body_mb = 0.5\nrules = ['a.conf']",
    ];
    Vec::from(rests.map(|rest| [start, rest].concat().into_bytes()))
}
