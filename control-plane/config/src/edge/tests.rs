use crate::Config;

const GATEWAY: &str = "[server]\nlisten_http = ':8080'\n[upstreams]\napp = ':3000'\n\
                       [[route]]\npath = '/'\nupstream = 'app'\n";

#[test]
fn a_bad_setting_is_refused_at_its_line() {
    for (addition, cause) in [
        ("methods = []", "no request could pass"),
        ("methods = ['GET, POST']", "is not a method"),
        ("csp = 'default-src ‘self’'", r"cannot hold `\u{2018}`"),
        ("[limits]\nmax_uri_bytes = 61440", "counts as a header"),
        ("[limits]\nmax_headers = 0", "between 10 and 500"),
        (
            "[limits]\nidle_timeout_secs = nan",
            "between a millisecond and a week",
        ),
        (
            "[limits]\nbody_timeout_secs = -1",
            "between a millisecond and a week",
        ),
        (
            "[security_headers]\nhsts_preload = true",
            "needs `hsts_include_subdomains`",
        ),
        (
            "[security_headers]\nframe_options = 'ALLOW-FROM a'",
            "DENY and SAMEORIGIN",
        ),
        ("[compression]\nalgorithms = []", "is empty"),
        (
            "[compression]\ncontent_types = ['text/*']",
            "not a media type",
        ),
        (
            "[compression]\ncontent_types = ['Text/Event-Stream']",
            "hold events back",
        ),
        ("[access_log]\npath = '/'", "is a folder"),
        ("[tracing]\nsample_percent = 101", "between 0 and 100"),
        ("[tracing]\nservice_name = 'shop'", "needs `otlp_url`"),
        (
            "[tracing]\notlp_url = '127.0.0.1:4317'",
            "must start with http",
        ),
    ] {
        let text = format!("{GATEWAY}{addition}");
        let error = Config::from_text(&text).err().expect(addition).to_string();
        let line = format!(":{}:", text.lines().count());
        assert!(
            error.contains(cause) && error.contains(&line),
            "{addition}: {error}"
        );
    }
}

#[test]
fn a_setting_without_effect_gets_a_warning() {
    for (addition, cause) in [
        (
            "[security_headers]\nhsts_include_subdomains = true",
            "without `listen_https`",
        ),
        (
            "[access_log]\npath = '/no/such/folder/access.log'",
            "does not exist here",
        ),
    ] {
        let config = Config::from_text(&format!("{GATEWAY}{addition}")).unwrap();
        assert!(config.warnings[0].message().contains(cause), "{addition}");
    }
}
