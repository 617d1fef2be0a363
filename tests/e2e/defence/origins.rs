//! Origin tags, from lists and from MaxMind databases.

use redan_harness::{Origin, until};
use serde_json::json;

use super::maxmind::database;
use super::{XFF, cli, from, gateway};
use crate::site;

const RULES: &str = r#"
[waf_profile.geo]
mode = 'off'
directives = [
  'SecRule REMOTE_ADDR "@geoLookup" "id:1,phase:1,deny,status:451,chain"',
  '  SecRule GEO:COUNTRY_CODE "@streq NZ" ""',
  'SecRule GEO:ASN "@eq 64500" "id:2,phase:1,deny,status:402"',
  'SecRule REMOTE_ADDR "!@geoLookup" "id:3,phase:1,deny,status:418"',
]
"#;

#[tokio::test]
async fn tags_reach_the_upstream_the_log_the_metrics_and_the_rules_and_deny_only_on_request() {
    let origin = Origin::saying("ok").await;
    let routes = [
        ("/", ""),
        ("/picky", "deny_tags = ['Country:de', 'TOR']"),
        ("/geo", "waf_profile = 'geo'"),
    ];
    let site = site(
        &(gateway(
            &origin,
            "trusted_proxies = ['127.0.0.9']\nworkers = 1\ndeny_tags = ['worst']",
            &routes,
        ) + "[access_log]\nformat = 'json'\n[tarpit]\ndelay_secs = 0.1\nhold = ['waf']\n\
           [origins]\nmaxmind_paths = ['country.mmdb', 'asn.mmdb']\n\
           tags = { Tor = 'tor.txt', tor-relay = 'relays.txt', worst = 'worst.txt' }\n"
            + RULES),
    );
    let place = |country, continent| json!({"country": {"iso_code": country}, "continent": {"code": continent}});
    let countries = [
        ("192.0.2.0", 24, place("DE", "EU")),
        ("2001:db8::", 32, place("NZ", "OC")),
    ];
    site.write("country.mmdb", database(&countries));
    site.write(
        "asn.mmdb",
        database(&[
            (
                "192.0.2.128",
                26,
                json!({"autonomous_system_number": 64500}),
            ),
            // As in the Enterprise database.
            (
                "192.0.2.192",
                26,
                json!({"traits": {"autonomous_system_number": 64500}}),
            ),
        ]),
    );
    site.write("tor.txt", "192.0.2.200\r\n2001:db8:1::/48\r\n");
    site.write("relays.txt", "198.51.100.1");
    site.write("worst.txt", "203.0.113.66\n::/8\n::ffff:0:0/96");
    let redan = site.run().await;
    let ask = async |client, target| {
        from(
            9,
            redan.http,
            target,
            &[(XFF, client), ("x-redan-tags", "forged")],
        )
        .await
    };
    for (client, tags, picky, geo) in [
        ("192.0.2.1", Some("continent:EU,country:DE"), 403, 200),
        (
            "::ffff:192.0.2.200",
            Some("asn:64500,continent:EU,country:DE,tor"),
            403,
            402,
        ),
        ("2001:db8::1", Some("continent:OC,country:NZ"), 200, 451),
        (
            "2001:db8:1::1",
            Some("continent:OC,country:NZ,tor"),
            403,
            451,
        ),
        ("198.51.100.1", Some("tor-relay"), 200, 200),
        ("203.0.113.1", None, 200, 418),
    ] {
        let reply = ask(client, "/").await;
        assert_eq!(
            (reply.status, origin.last().header("x-redan-tags")),
            (200, tags),
            "{client}"
        );
        let record = redan
            .audit_with(reply.header("x-request-id").unwrap())
            .await;
        assert_eq!(record["tags"].as_str(), tags);
        let statuses = (
            ask(client, "/picky").await.status,
            ask(client, "/geo").await.status,
        );
        assert_eq!(statuses, (picky, geo), "{client}");
    }
    assert_eq!(ask("203.0.113.66", "/").await.status, 403);
    assert_eq!(
        redan
            .metric(r#"redan_origin_requests_total{tag="country_NZ"}"#)
            .await,
        6
    );
    assert_eq!(
        redan
            .metric(r#"redan_gate_refusals_total{route="/picky",gate="tag"}"#)
            .await,
        3
    );
    assert_eq!(redan.metric("redan_tarpit_requests_total").await, 4);
    let explained = cli(
        &redan,
        "explain",
        &["--client", "2001:db8::1", "http://localhost/geo"],
    )
    .await;
    assert!(
        explained.contains("451") && explained.contains("GEO"),
        "{explained}"
    );

    redan.write(
        "country.mmdb",
        database(&[("192.0.2.0", 24, place("FR", "EU"))]),
    );
    until("the new database", async || {
        ask("192.0.2.1", "/picky").await.status == 200
    })
    .await;
    assert_eq!(
        origin.last().header("x-redan-tags"),
        Some("continent:EU,country:FR")
    );
}
