//! `redan ban`, block lists, and what becomes of them when each part fails.

use std::net::Ipv4Addr;

use redan_harness::{Client, Envoy, Origin, Signal, Version, get, request, send, until};

use super::{Pair, XFF, becomes, cli, cli_error, cli_json, from, gateway, status};
use crate::site;

const ALL: (&str, &str) = ("/{*rest}", "");

#[tokio::test]
async fn a_ban_reaches_every_route_and_open_connection_and_reloads_nothing() {
    let origin = Origin::saying("ok").await;
    let config = gateway(&origin, "trusted_proxies = ['127.0.0.9']", &[("/", "")])
        + "[[route]]\npath = '/moved'\nredirect = '/'\n\
           [bans]\nlist_paths = ['list.txt']\nallow = ['127.0.0.70']\n";
    let site = site(&config);
    site.write(
        "list.txt",
        "\u{feff}# ours\r\n127.0.0.64/28 ; why\r\n\r\n2001:DB8::/32\r\n::/8\r\n::ffff:0:0/96",
    );
    let redan = site.serve().await;
    let (envoy, at) = (Envoy::start(&redan.bootstrap("one")).await, redan.http);
    let mut open = Client::connect_from([127, 0, 0, 2].into(), at, Version::Http1).await;
    assert_eq!(open.get("/").await.status, 200);
    let reloads =
        "/stats?filter=(redan.waf.config_reload%7Crds.*config_reload%7Clistener_modified)$";
    let before = (
        get(envoy.admin, reloads).await.text(),
        redan.generation().await,
    );

    let said = cli(
        &redan,
        "ban",
        &["127.0.0.2", "--for", "2H", "--reason", "a\x1b[2J\nb"],
    )
    .await;
    assert!(said.contains("In force on 1 of 1 Envoy."), "{said}");
    until("the ban", async || open.get("/").await.status == 403).await;
    for target in ["/moved", "/no-route"] {
        let reply = open.get(target).await;
        assert_eq!((reply.status, &*reply.text()), (403, "forbidden\n"));
    }
    assert_eq!(
        (
            get(envoy.admin, reloads).await.text(),
            redan.generation().await
        ),
        before
    );
    let listed = cli(&redan, "bans", &[]).await;
    assert!(
        listed.contains("127.0.0.2  operator") && listed.contains("a [2J b"),
        "{listed}"
    );
    let ban = &cli_json(&redan, "bans").await["bans"][0];
    let length = ban["until"].as_u64().unwrap() - ban["since"].as_u64().unwrap();
    assert!((7200..=7202).contains(&length), "{ban}");

    // A proxy names the client, and nobody else does.
    for (peer, client, expected) in [
        (9, "127.0.0.2", 403),
        (9, "::ffff:127.0.0.2", 403),
        (9, "::ffff:127.0.0.3", 200),
        (9, "2001:db8::7", 403),
        (9, "2001:db9::7", 200),
        (2, "192.0.2.1", 403),
        (3, "127.0.0.2", 200),
        (65, "", 403),
        (70, "", 200),
    ] {
        assert_eq!(
            from(peer, at, "/", &[(XFF, client)]).await.status,
            expected,
            "{peer} {client}"
        );
    }
    for spared in ["127.0.0.9", "127.0.0.70"] {
        assert!(
            cli_error(&redan, "ban", &[spared])
                .await
                .contains("never banned")
        );
    }
    assert!(
        cli_error(&redan, "ban", &["0.0.0.0/0"])
            .await
            .contains("everyone")
    );
    cli(&redan, "ban", &["127.0.0.8/30"]).await;
    becomes(403, 10, at).await;
    assert_eq!(status(9, at).await, 200);
    assert!(
        cli_error(&redan, "unban", &["127.0.0.10"])
            .await
            .contains("the ban of 127.0.0.8/30")
    );
    assert!(
        cli(&redan, "bans", &["127.0.0.65"])
            .await
            .contains("127.0.0.64/28  list")
    );

    cli(&redan, "unban", &["127.0.0.2"]).await;
    until("the end of the ban", async || {
        open.get("/").await.status == 200
    })
    .await;
    redan.write("list.txt", "127.0.0.4\n");
    becomes(403, 4, at).await;
    assert_eq!(status(65, at).await, 200);
    let refusals = r#"redan_gate_refusals_total{route="/moved",gate="ban",node="one"}"#;
    until("the metric", async || redan.metric(refusals).await == 1).await;

    // A node that rejects a listener still takes bans.
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    redan.save(&config.replace("$HTTP", &taken.local_addr().unwrap().to_string()));
    until("the rejection", async || {
        !redan.status().await["rejection"].is_null()
    })
    .await;
    cli(&redan, "ban", &["127.0.0.6"]).await;
    becomes(403, 6, at).await;

    let from_a_page = [("host", "page.test"), ("content-type", "application/json")];
    let ban = request(
        "POST",
        "/bans",
        &from_a_page,
        r#"{"addresses": ["127.0.0.5"]}"#,
    );
    assert_eq!(send(redan.admin, ban).await.status, 403);
}

#[tokio::test]
async fn bans_survive_a_crash_and_end_on_a_node_that_is_cut_off() {
    let origin = Origin::saying("ok").await;
    let redan = site(&gateway(&origin, "", &[ALL])).serve().await;
    let (_envoy, at) = (Envoy::start(&redan.bootstrap("one")).await, redan.http);
    // More than the recent filter takes, so these are settled.
    let many = (0..1500).map(|n| format!("{}\n", Ipv4Addr::from(0x7f00_0080_u32 + n)));
    redan.write("many.txt", String::from_iter(many));
    cli(
        &redan,
        "ban",
        &[
            "--file",
            redan.path("many.txt").to_str().unwrap(),
            "--for",
            "1d",
        ],
    )
    .await;
    cli(&redan, "unban", &["127.0.0.129"]).await;
    for (address, time) in [
        ("127.0.0.3", "1h"),
        ("127.0.0.4", "2h"),
        ("127.0.0.5", "3h"),
        ("127.0.0.2", "6s"),
    ] {
        cli(&redan, "ban", &[address, "--for", time]).await;
    }
    becomes(403, 2, at).await;
    let site = redan.kill().await;
    becomes(200, 2, at).await;
    let statuses = async || {
        let mut all = Vec::new();
        for peer in [2, 3, 5, 6, 128, 129, 130] {
            all.push(status(peer, at).await);
        }
        all
    };
    assert_eq!(statuses().await, [200, 403, 403, 200, 403, 200, 403]);

    let redan = site.serve().await;
    redan.accepted(1).await;
    assert_eq!(statuses().await, [200, 403, 403, 200, 403, 200, 403]);
    assert_eq!(redan.metric(r#"redan_bans{source="operator"}"#).await, 1502);
}

#[tokio::test]
async fn a_fleet_keeps_its_bans_while_each_part_is_killed_in_turn() {
    let origin = Origin::saying("ok").await;
    let Some(pair) = Pair::start(&gateway(&origin, "", &[ALL])).await else {
        return;
    };
    let nodes = pair.addresses();
    let everywhere = async |expected, peer| {
        for node in nodes {
            becomes(expected, peer, node).await;
        }
    };
    let Pair {
        mut valkey,
        replicas: [a, b],
        envoys: [_first, mut second],
    } = pair;
    assert!(
        cli(&a, "ban", &["127.0.0.2"])
            .await
            .contains("Other replicas")
    );
    everywhere(403, 2).await;

    let a = a.kill().await;
    cli(&b, "ban", &["127.0.0.3"]).await;
    assert_eq!(
        [status(2, nodes[0]).await, status(3, nodes[0]).await],
        [403, 200]
    );
    let a = a.serve().await;
    everywhere(403, 3).await;

    second.process.signal(Signal::KILL);
    second.process.ended().await;
    let _second = Envoy::start(&b.bootstrap("b")).await;
    assert_eq!(status(2, nodes[1]).await, 403);

    let store_is = async |up| {
        for replica in [&a, &b] {
            until("the store's state", async || {
                replica.metric("redan_store_up").await == up
            })
            .await;
        }
    };
    valkey.process.signal(Signal::STOP);
    store_is(0).await;
    assert!(cli_error(&a, "ban", &["127.0.0.4"]).await.contains("503"));
    valkey.kill().await;
    assert_eq!(
        [status(2, nodes[0]).await, status(4, nodes[0]).await],
        [403, 200]
    );
    valkey.start_again().await;
    store_is(1).await;
    cli(&b, "unban", &["127.0.0.3"]).await;
    everywhere(200, 3).await;

    valkey.kill().await;
    store_is(0).await;
    valkey.start_empty().await;
    store_is(1).await;
    let b = b.kill().await.serve().await;
    assert_eq!(
        cli_json(&b, "bans").await["bans"][0]["address"],
        "127.0.0.2"
    );
    b.accepted(1).await;
    assert_eq!(
        [status(2, nodes[1]).await, status(3, nodes[1]).await],
        [403, 200]
    );
}
