//! Which certificate a client gets, over which version, and when it may resume.

use redan_harness::{Certificate, Origin, eventually, until};
use rustls::version::{TLS12, TLS13};

use super::peer::{ANY_KEY, Peer, RSA_ONLY};
use super::pki::{der, ecdsa, install, named, rsa, self_signed};
use super::{DEFAULT_PAIR, HTTPS};
use crate::{single_route, site};

#[tokio::test]
async fn the_name_and_the_clients_abilities_choose_the_certificate() {
    let origin = Origin::saying("ok").await;
    let site = site("");
    let wildcard = Certificate::new("*.shop.test");
    let exact = self_signed(named(&["shop.test", "pay.shop.test"]), ecdsa());
    let legacy = self_signed(named(&["shop.test"]), rsa());
    let listed = [
        ("wildcard", &wildcard),
        ("legacy", &legacy),
        ("exact", &exact),
    ]
    .map(|(stem, certificate)| install(&site, stem, certificate))
    .concat();
    let config = |tls| {
        format!(
            "{HTTPS}{DEFAULT_PAIR}{tls}\n{listed}{}",
            single_route(&origin)
        )
    };
    site.save(&config(""));
    let redan = site.run().await;
    let served = async |version, signatures: &[_], name| {
        let peer = Peer::new(version, signatures, None);
        Some(peer.visit(redan.https, name).await?.certificate)
    };

    for (name, expected) in [
        ("localhost", &redan.certificate),
        ("shop.test", &exact),
        ("pay.shop.test", &exact),
        ("www.shop.test", &wildcard),
        ("a.b.shop.test", &redan.certificate),
        ("other.test", &redan.certificate),
        ("127.0.0.1", &redan.certificate),
    ] {
        let got = served(&TLS13, ANY_KEY, name).await;
        assert!(got == Some(der(expected)), "{name}");
    }
    assert!(served(&TLS13, RSA_ONLY, "shop.test").await == Some(der(&legacy)));
    assert!(served(&TLS12, ANY_KEY, "shop.test").await.is_none());

    let mut open = Peer::modern(None)
        .visit(redan.https, "www.shop.test")
        .await
        .unwrap();
    let renewed = Certificate::new("*.shop.test");
    install(&redan, "wildcard", &renewed);
    until("the renewed certificate", async || {
        served(&TLS13, ANY_KEY, "www.shop.test").await == Some(der(&renewed))
    })
    .await;
    let reply = open.client.get("/").await;
    assert_eq!((reply.status, reply.header("connection")), (200, None));

    redan.reload(&config("min_version = '1.2'")).await;
    let got = eventually("TLS 1.2", async || {
        served(&TLS12, ANY_KEY, "shop.test").await
    });
    assert!(got.await == der(&exact));
    assert!(served(&TLS12, RSA_ONLY, "shop.test").await == Some(der(&legacy)));
}

#[tokio::test]
async fn tickets_outlive_a_reload_a_renewal_and_a_new_listener() {
    let origin = Origin::saying("ok").await;
    let config = |server: &str, tls: &str| {
        format!(
            "{HTTPS}{server}\n{DEFAULT_PAIR}{tls}\n{}",
            single_route(&origin)
        )
    };
    let redan = site(&config("", "")).run().await;
    let peer = Peer::modern(None);
    let resumes = async || peer.visit(redan.https, "localhost").await.unwrap().resumed;
    assert!(!resumes().await);
    assert!(resumes().await);

    redan.reload(&config("xff_mode = 'drop'", "")).await;
    assert!(resumes().await, "after a reload");

    let renewed = Certificate::new("localhost");
    install(&redan, "tls", &renewed);
    until("the renewed certificate", async || {
        let visit = Peer::modern(None).visit(redan.https, "localhost").await;
        visit.unwrap().certificate == der(&renewed)
    })
    .await;
    assert!(resumes().await, "after a renewal");

    redan.reload(&config("", "min_version = '1.2'")).await;
    let old = Peer::new(&TLS12, ANY_KEY, None);
    eventually("TLS 1.2", async || {
        old.visit(redan.https, "localhost").await
    })
    .await;
    assert!(resumes().await, "after a new listener");
    assert!(old.visit(redan.https, "localhost").await.unwrap().resumed);

    redan.reload(&config("", "session_tickets = false")).await;
    until("TLS 1.2 to go", async || {
        old.visit(redan.https, "localhost").await.is_none()
    })
    .await;
    assert_eq!((resumes().await, resumes().await), (false, false));
}

#[tokio::test]
async fn among_many_certificates_each_name_gets_its_own_and_a_new_one_drains_few() {
    let (origin, site) = (Origin::saying("ok").await, site(""));
    let mut all = Vec::from_iter((0..100).map(|number| {
        let name = format!("shop{number}.test");
        (Certificate::new(&name), name)
    }));
    all.push((Certificate::new("*.shop1.test"), "www.shop1.test".into()));
    all.push((Certificate::new("pay.shop1.test"), "pay.shop1.test".into()));
    // Its first name puts it in one group, and its second is another's, which has no RSA key.
    let legacy = self_signed(named(&["old.test", "shop2.test"]), rsa());
    all.push((legacy.clone(), "old.test".into()));
    let listed = String::from_iter(all.iter().map(|(own, name)| install(&site, name, own)));
    let config = format!("{HTTPS}{DEFAULT_PAIR}{}{listed}", single_route(&origin));
    site.save(&config);
    let redan = site.run().await;

    all.extend(
        ["localhost", "other.test", "127.0.0.1"]
            .map(|name| (redan.certificate.clone(), name.into())),
    );
    let mut open = Vec::new();
    for (expected, name) in &all {
        let visit = Peer::modern(None).visit(redan.https, name).await.unwrap();
        assert!(
            visit.certificate == der(expected) && visit.text == "ok",
            "{name}"
        );
        open.push(visit.client);
    }
    let visit = Peer::new(&TLS13, RSA_ONLY, None)
        .visit(redan.https, "shop2.test")
        .await;
    assert!(visit.unwrap().certificate == der(&legacy));

    let added = Certificate::new("new.test");
    redan
        .reload(&(config + &install(&redan, "new", &added)))
        .await;
    until("the new certificate", async || {
        let visit = Peer::modern(None).visit(redan.https, "new.test").await;
        visit.unwrap().certificate == der(&added)
    })
    .await;
    let mut kept = 0;
    for client in &mut open {
        let reply = client.get("/").await;
        assert_eq!(reply.status, 200);
        kept += usize::from(reply.header("connection").is_none());
    }
    assert!(kept > open.len() / 2, "{kept}");
}

#[tokio::test]
async fn among_many_certificates_a_rate_limit_is_the_same_for_all_names() {
    let (origin, site) = (Origin::saying("ok").await, site(""));
    let names = Vec::from_iter((0..70).map(|number| format!("shop{number}.test")));
    let listed = String::from_iter(
        names
            .iter()
            .map(|name| install(&site, name, &Certificate::new(name))),
    );
    let limit = "rate_limit_rps = 0.02\nrate_limit_window_secs = 150\n";
    let config = |server: &str, route: &str| {
        format!(
            "{HTTPS}{server}{DEFAULT_PAIR}{}{route}{listed}",
            single_route(&origin)
        )
    };
    site.save(&config(limit, ""));
    let redan = site.run().await;
    let passed = async || {
        let before = origin.count();
        for name in &names[..20] {
            Peer::modern(None).visit(redan.https, name).await;
        }
        origin.count() - before
    };
    assert_eq!(passed().await, 3);
    redan.reload(&config("", limit)).await;
    assert_eq!(passed().await, 3);
}
