use redan_harness::{Client, Origin, Version};

use super::{XFF, from, gateway};
use crate::run;

#[tokio::test]
async fn lists_refuse_by_the_address_that_trusted_proxies_give() {
    let origin = Origin::saying("ok").await;
    let many = (0..5000).map(|n| format!("'100.64.{}.{}'", n / 100, n % 100 * 2));
    let many = format!("deny = [{}]", Vec::from_iter(many).join(","));
    let routes = [
        ("/open", ""),
        (
            "/office",
            "allow = ['192.0.2.0/24', '2001:db8:1::/48', '127.0.0.2']\ndeny = ['::ffff:192.0.2.66']",
        ),
        ("/many", &many),
    ];
    let config = |lists: &str| {
        gateway(
            &origin,
            &format!("trusted_proxies = ['127.0.0.1']\n{lists}"),
            &routes,
        )
    };
    let redan = run(&config("deny = ['192.0.2.7', '127.0.0.7']")).await;
    for (peer, client, path, expected) in [
        (1, "198.51.100.1", "/open", 200),
        (1, "192.0.2.7", "/open", 403),
        (1, "::ffff:192.0.2.7", "/open", 403),
        (1, "198.51.100.1, 192.0.2.7", "/open", 403),
        (1, "192.0.2.7", "/nowhere", 403),
        (1, "192.0.2.7", "/office", 403),
        (7, "198.51.100.1", "/open", 403),
        (1, "192.0.2.8", "/office", 200),
        (1, "::ffff:192.0.2.8", "/office", 200),
        (1, "2001:db8:1:2::3", "/office", 200),
        (2, "198.51.100.1", "/office", 200),
        (1, "2001:db8:2::3", "/office", 403),
        (1, "192.0.2.66", "/office", 403),
        (1, "192.0.2.8, 198.51.100.1", "/OFFICE/", 403),
        (3, "192.0.2.8", "/office", 403),
        (1, "100.64.49.198", "/many", 403),
        (1, "100.64.49.197", "/many", 200),
    ] {
        let reply = from(peer, &redan, path, &[(XFF, client)]).await;
        let body = if expected == 200 { "ok" } else { "forbidden\n" };
        assert_eq!(
            (reply.status, &*reply.text()),
            (expected, body),
            "{peer} {client} {path}"
        );
    }

    let mut open = Client::connect(redan.http, Version::Http1).await;
    assert_eq!(open.get("/open").await.status, 200);
    redan.reload(&config("allow = ['127.0.0.7']")).await;
    assert_eq!(open.get("/open").await.status, 403);
    assert_eq!(from(7, &redan, "/open", &[]).await.status, 200);
    redan.reload(&config("")).await;
    assert_eq!(open.get("/open").await.status, 200);
}

#[tokio::test]
async fn a_private_proxy_does_not_make_its_clients_internal() {
    let origin = Origin::saying("ok").await;
    let config = |server| gateway(&origin, server, &[("/{*rest}", "internal_only = true")]);
    let redan = run(&config("")).await;
    assert_eq!(from(1, &redan, "/", &[]).await.status, 200);
    for header in [
        (XFF, "192.0.2.1"),
        (XFF, "10.0.0.1"),
        ("via", "1.1 balancer"),
    ] {
        assert_eq!(
            from(1, &redan, "/", &[header]).await.status,
            403,
            "{header:?}"
        );
    }

    type Case = (u8, &'static str, u16);
    let phases: [(&str, &[Case]); 4] = [
        (
            "trusted_proxies = 1",
            &[
                (1, "10.0.0.1", 200),
                (1, "fd00::1", 200),
                (1, "192.0.2.1", 403),
                (1, "10.0.0.1, 192.0.2.1", 403),
                (1, "192.0.2.1, 10.0.0.1", 403),
                (1, "192.0.2.1:4711", 403),
                (1, "unknown", 403),
            ],
        ),
        (
            "trusted_proxies = 2",
            &[
                (1, "10.0.0.1, 10.0.0.2", 200),
                (1, "192.0.2.1, 10.0.0.2", 403),
                (1, "192.0.2.1", 403),
            ],
        ),
        (
            "trusted_proxies = ['127.0.0.1', '10.1.16.0/20']",
            &[
                (1, "10.0.0.1", 200),
                (1, "10.0.0.1, 10.1.31.5", 200),
                (1, "192.0.2.1, 10.1.31.5", 403),
                (1, "192.0.2.1, 10.1.32.5", 403),
                (1, "10.0.0.1, unknown", 403),
                (2, "192.0.2.1", 403),
                (2, "10.0.0.1", 403),
            ],
        ),
        (
            "trusted_proxies = 1\ninternal_networks = ['192.0.2.0/24']",
            &[(1, "192.0.2.1", 200), (1, "10.0.0.1", 403)],
        ),
    ];
    for (server, cases) in phases {
        redan.reload(&config(server)).await;
        for (peer, chain, expected) in cases {
            let reply = from(*peer, &redan, "/", &[(XFF, chain)]).await;
            assert_eq!(reply.status, *expected, "{server}: {peer} {chain}");
        }
    }
}
