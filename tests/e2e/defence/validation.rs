//! What `redan check` says of each mistake.

use super::cli_error;
use crate::site;

#[tokio::test]
async fn each_fault_has_its_place_and_cause() {
    let head = "[upstreams]\napp = 'http://127.0.0.1:1'\n[[route]]\npath = '/'\nupstream = 'app'\n";
    let site = site("");
    site.write("bad.txt", "# first\n10.0.0.1\n10.0.0.300\n");
    site.write("good.txt", "10.0.0.1\n");
    let origins = "[origins]\ntags = { office = 'good.txt' }";
    for (more, place, cause) in [
        (
            "[bans]\nlist_paths = ['bad.txt']",
            "bad.txt:3:",
            "`10.0.0.300` is not an address",
        ),
        (
            "[bans]\nlist_paths = ['none.txt']",
            "redan.toml:7:",
            "cannot read none.txt",
        ),
        (
            "[origins]\nmaxmind_paths = ['good.txt']",
            "redan.toml:7:",
            "as a MaxMind database",
        ),
        (
            "[origins]\ntags = { 'a,b' = 'good.txt' }",
            "redan.toml:7:",
            "is not a tag",
        ),
        ("deny_tags = ['office']", "redan.toml:6:", "needs [origins]"),
        (
            &format!("deny_tags = ['ofice']\n{origins}"),
            "redan.toml:6:",
            "did you mean `office`?",
        ),
        (
            &format!("deny_tags = ['country:DE']\n{origins}"),
            "redan.toml:6:",
            "no address has the tag",
        ),
        (
            "rate_limit_scope = 'global'",
            "redan.toml:6:",
            "needs `rate_limit_rps`",
        ),
        (
            "rate_limit_rps = 1\nrate_limit_on_failure = 'closed'",
            "redan.toml:7:",
            "needs `rate_limit_scope",
        ),
        (
            "[tarpit]\ndelay_secs = 600",
            "redan.toml:7:",
            "between 0.1 and 60",
        ),
        (
            "[rollout]\nshare_percent = nan",
            "redan.toml:7:",
            "between 0 and 100",
        ),
        (
            "[bans]\nxdp_interface = '../x'",
            "redan.toml:7:",
            "no interface's name",
        ),
        (
            "[bans]\nxdp_interface = 'eth0'\n[server]\nlisten_http = ':1'\ntrusted_proxies = 1",
            "redan.toml:7:",
            "come from your proxies",
        ),
        (
            "[reputation]\nchallenge_above = 5\nban_above = 5",
            "redan.toml:7:",
            "below `ban_above`",
        ),
        (
            "[waf_profile.p]\nchallenge_bits = 40",
            "redan.toml:7:",
            "between 8 and 26",
        ),
        (
            "[reputation]\nban_secs = 5",
            "redan.toml:7:",
            "needs `ban_above`",
        ),
        (
            "[reputation]\n[server]\nlisten_http = ':1'\ntrusted_proxies = 1",
            "redan.toml:6:",
            "`proxies`",
        ),
        (
            "[store]\nurl = 'http://127.0.0.1'",
            "redan.toml:7:",
            "not the address of Valkey",
        ),
        (
            "[store]\nurl = 'rediss://127.0.0.1/#insecure'",
            "redan.toml:7:",
            "not to verify",
        ),
    ] {
        site.save(&format!("{head}{more}\n"));
        let error = cli_error(&site, "check", &[]).await;
        assert!(
            error.contains(place) && error.contains(cause),
            "{more}: {error}"
        );
    }
}
