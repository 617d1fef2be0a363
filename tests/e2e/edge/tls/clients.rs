//! Client certificates.

use std::time::{Duration, SystemTime};

use redan_harness::{Client, Origin, request, until};

use super::peer::Peer;
use super::pki::{Authority, fingerprint};
use super::{DEFAULT_PAIR, FINGERPRINT, HTTPS, mirror};
use crate::{single_route, site};

const OPTIONAL: &str = "client_auth = 'optional'";

fn config(origin: &Origin, tls: &str) -> String {
    let route = single_route(origin);
    format!("{HTTPS}{DEFAULT_PAIR}client_ca_path = 'ca.pem'\n{tls}\n{route}")
}

#[tokio::test]
async fn a_stricter_policy_holds_for_tickets_and_open_connections() {
    let (origin, authority) = (mirror().await, Authority::new("staff"));
    let site = site(&config(&origin, OPTIONAL));
    site.write("ca.pem", authority.pem());
    site.write("crl.pem", authority.revoke(2, 4000));
    let redan = site.run().await;
    let certificates = [
        authority.issue(1),
        authority.issue(2),
        Authority::new("other").issue(1),
    ];
    let [alice, bob, stranger] = certificates.each_ref().map(|one| Peer::modern(Some(one)));
    let anonymous = Peer::modern(None);
    let visit = async |peer: &Peer| peer.visit(redan.https, "localhost").await;
    let refused_to_newcomers = async |identity| {
        until("the new policy", async || {
            visit(&Peer::modern(identity)).await.is_none()
        })
        .await;
    };

    for (peer, identity) in [
        (&alice, fingerprint(&certificates[0])),
        (&bob, fingerprint(&certificates[1])),
        (&anonymous, "anonymous".to_owned()),
    ] {
        for resumed in [false, true] {
            let visit = visit(peer).await.unwrap();
            assert_eq!((visit.resumed, &visit.text), (resumed, &identity));
        }
    }
    assert!(visit(&stranger).await.is_none());

    let mut open = visit(&anonymous).await.unwrap().client;
    redan.reload(&config(&origin, "")).await;
    refused_to_newcomers(None).await;
    assert!(visit(&anonymous).await.is_none());
    let count = origin.count();
    let late = open.try_send(request("GET", "/", &[], "")).await;
    assert!(late.ok().is_none_or(|reply| reply.status == 403));
    assert_eq!(origin.count(), count);

    assert!(!visit(&bob).await.unwrap().resumed);
    assert!(visit(&bob).await.unwrap().resumed);
    redan
        .reload(&config(&origin, "client_crl_path = 'crl.pem'"))
        .await;
    refused_to_newcomers(Some(&certificates[1])).await;
    assert!(visit(&bob).await.is_none());
    assert!(visit(&alice).await.is_some());

    // Envoy's own check on resumption covers only the first root of the file.
    let first = Authority::new("first").pem();
    redan.write("ca.pem", format!("{first}{}", authority.pem()));
    redan.reload(&config(&origin, "")).await;
    until("the list to go", async || visit(&bob).await.is_some()).await;
    assert!(visit(&bob).await.unwrap().resumed);
    redan.write("ca.pem", first);
    refused_to_newcomers(Some(&certificates[1])).await;
    assert!(visit(&bob).await.is_none());
}

#[tokio::test]
async fn an_identity_is_neither_forged_nor_shared_by_the_cache() {
    let (origin, authority) = (mirror().await, Authority::new("staff"));
    let site = site(&(config(&origin, OPTIONAL) + "cache_profile = 'p'\n[cache_profile.p]"));
    site.write("ca.pem", authority.pem());
    let redan = site.run().await;
    let mut clients: Vec<(Client, String)> = Vec::new();
    for identity in [Some(authority.issue(1)), Some(authority.issue(2)), None] {
        let peer = Peer::modern(identity.as_ref());
        let visit = peer.visit(redan.https, "localhost").await.unwrap();
        let name = identity
            .as_ref()
            .map_or("anonymous".to_owned(), fingerprint);
        clients.push((visit.client, name));
    }

    let names = [
        FINGERPRINT,
        "X_Client_Cert_Fingerprint",
        "x-client.cert_fingerprint",
        "x-forwarded-client-cert",
        "x_forwarded_client_cert",
        "x.forwarded.for",
        "x-forwarded_proto",
        "x_request_id",
        "early_data",
    ];
    let dropping = format!("upgrade, {FINGERPRINT}, x-request-id");
    let upgrade = [("connection", &*dropping), ("upgrade", "websocket")];
    for (client, name) in &mut clients {
        let forged = names.map(|name| (name, "forged"));
        for headers in [&forged[..], &[("connection", FINGERPRINT)]] {
            assert_eq!(
                client.send(request("GET", "/", headers, "")).await.text(),
                *name
            );
            let seen = origin.last().headers;
            assert!(seen.values().all(|value| value != "forged"), "{seen:?}");
            assert!(!seen.contains_key("connection"));
        }
    }

    for (path, fetches) in [("/unmarked", 5), ("/varying", 3)] {
        let before = origin.count();
        for _ in 0..2 {
            for (client, name) in &mut clients {
                assert_eq!(client.get(path).await.text(), *name, "{path}");
            }
        }
        assert_eq!(origin.count() - before, fetches, "{path}");
    }
    let first = clients[0].1.clone();
    for (client, _) in &mut clients {
        assert_eq!(client.get("/public").await.text(), first);
    }

    // Only in an upgrade does `Connection` go on, where the next proxy would act on it.
    clients[0].0.send(request("GET", "/", &upgrade, "")).await;
    let seen = origin.last();
    assert_eq!(seen.header(FINGERPRINT), Some(&*first));
    assert_eq!(seen.header("connection"), Some("upgrade"));
}

#[tokio::test]
async fn neither_a_revoked_authority_nor_an_expired_certificate_lets_a_client_in() {
    let (origin, root) = (mirror().await, Authority::new("root"));
    let (good, revoked) = (root.intermediate(1), root.intermediate(2));
    let site = site(&config(&origin, "client_crl_path = 'crl.pem'"));
    site.write("ca.pem", root.pem() + &good.pem() + &revoked.pem());
    let lists = [
        root.revoke(2, 4000),
        good.revoke(9, 4000),
        revoked.revoke(9, 4000),
    ];
    site.write("crl.pem", lists.concat());
    let redan = site.run().await;
    let visit = async |peer: &Peer| peer.visit(redan.https, "localhost").await;
    assert!(
        visit(&Peer::modern(Some(&revoked.issue(1))))
            .await
            .is_none()
    );

    let end = SystemTime::now() + Duration::from_secs(3);
    let brief = Peer::modern(Some(
        &good.issue_with(|params| params.not_after = end.into()),
    ));
    let mut open = visit(&brief).await.unwrap().client;
    assert_eq!(origin.last().header("x-redan-valid-until"), None);
    until("the expiry", async || open.get("/").await.status == 403).await;
    let count = origin.count();
    let resumed = visit(&brief).await;
    assert!(resumed.is_none_or(|visit| visit.text == "client certificate expired\n"));
    assert_eq!(origin.count(), count);
}
