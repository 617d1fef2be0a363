//! What `redan check` says about listeners and certificates.

use rcgen::{CustomExtension, DistinguishedName, date_time_ymd};
use redan_harness::Certificate;

use super::pki::{Authority, ecdsa, install, named, self_signed};
use super::{DEFAULT_PAIR, HTTPS};
use crate::site;

#[test]
fn faults_and_warnings_name_their_line_and_cause() {
    let site = site("");
    let authority = Authority::new("staff");
    site.write("ca.pem", authority.pem());
    site.write("ended.pem", authority.revoke(1, 2001));
    site.write("both.pem", authority.pem() + &site.certificate.key_pem);
    let [mut expired, mut stapled, mut nameless] = [&["a.test"][..], &["a.test"], &[]].map(named);
    expired.not_after = date_time_ymd(2001, 1, 1);
    let must_staple = [1, 3, 6, 1, 5, 5, 7, 1, 24];
    stapled.custom_extensions = vec![CustomExtension::from_oid_content(
        &must_staple,
        vec![48, 3, 2, 1, 5],
    )];
    nameless.distinguished_name = DistinguishedName::new();
    let [expired, stapled, nameless] = [("e", expired), ("s", stapled), ("n", nameless)]
        .map(|(stem, params)| install(&site, stem, &self_signed(params, ecdsa())));
    let repeated = install(&site, "r", &Certificate::new("LOCALHOST"));
    let mismatched = repeated.replace("r.key", "tls.key");
    let ca = |more: &str| format!("client_ca_path = 'ca.pem'\n{more}");

    // The server's key is on line 4, and the keys of [tls] start on line 8.
    let errors = [
        ("", &*stapled, 9, "OCSP stapling"),
        ("", &nameless, 9, "neither a common name"),
        ("", &mismatched, 10, "does not match"),
        ("", "min_version = '1.1'", 8, "1.1"),
        ("", "client_auth = 'required'", 8, "needs `client_ca_path`"),
        ("", "client_ca_path = 'both.pem'", 8, "private key"),
        (
            "",
            &ca("client_crl_path = 'ca.pem'"),
            9,
            "no PEM revocation list",
        ),
        (
            "",
            "early_data = true\nsession_tickets = false",
            8,
            "needs `session_tickets`",
        ),
        (
            "http3 = true",
            &ca(""),
            4,
            "does not ask for client certificates",
        ),
        ("alt_svc_port = 443", "", 4, "needs `http3"),
        ("proxy_protocol = true", "", 4, "load balancer's networks"),
        ("proxy_protocol = []", "", 4, "nobody could connect"),
        ("proxy_protocol = ['::/0']", "", 4, "choose its own address"),
        ("tcp.keepalive_probes = 128", "", 4, "between 1 and 127"),
        ("tcp.backlog = 0", "", 4, "between 1 and"),
    ];
    let warnings = [
        ("", &*expired, 9, "clients will refuse"),
        ("", &repeated, 9, "adds no DNS name"),
        (
            "",
            &ca("client_crl_path = 'ended.pem'"),
            9,
            "its clients are refused",
        ),
        ("", "early_data = true", 8, "no effect without `http3`"),
        (
            "http3 = true",
            &ca("client_auth = 'optional'"),
            4,
            "anonymous",
        ),
        (
            "http3 = true\nproxy_protocol = ['10.0.0.1']",
            "",
            4,
            "does not cover",
        ),
    ];
    let routes = "[upstreams]\napp = ':1'\n[[route]]\npath = '/'\nupstream = 'app'";
    for (cases, valid) in [(&errors[..], false), (&warnings, true)] {
        for (server, tls, line, cause) in cases {
            site.save_for_wasm(&format!("{HTTPS}{server}\n{DEFAULT_PAIR}{tls}\n{routes}"));
            let output = site.command("check").output().unwrap();
            let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
            assert_eq!(output.status.success(), valid, "{cause}: {said}");
            let place = format!("redan.toml:{line}:");
            let found = said
                .lines()
                .any(|text| text.contains(&place) && text.contains(cause));
            assert!(found, "{cause}: {said}");
        }
    }
}
