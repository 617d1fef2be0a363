//! Envoy's end, and its certificate's.

use redan_harness::{Certificate, Client, Signal, Version, until};

use super::load::{Got, Kind, Load, Way};
use super::{App, USUAL, ban, gateway, rounds};
use crate::run;

#[tokio::test]
async fn a_killed_envoy_returns_with_its_rules_and_bans_before_it_listens() {
    let app = App::start().await;
    let redan = run(&gateway(&app, "word")).await;
    ban(&redan).await;
    let mut load = Load::start(redan.http, &[USUAL, &[Kind::Banned]].concat());
    for restarts in 1..=rounds(1, 3) {
        load.unharmed().await;
        redan.process.signal_child(Signal::KILL);
        until("a restart", async || {
            redan.metric("redan_envoy_restarts_total").await == restarts
        })
        .await;
        load.settles(|_| Got::Due, |_, got| got == Got::Nothing)
            .await;
    }
    load.unharmed().await;
    assert_eq!(app.leaked(), 0);
}

#[tokio::test]
async fn a_certificate_is_swapped_one_file_at_a_time_and_no_request_fails() {
    let app = App::start().await;
    let tls = "listen_https = '$HTTPS'\n[tls]\ncert_path = 'tls.crt'\nkey_path = 'tls.key'\n";
    let redan = run(&(gateway(&app, "word") + tls)).await;
    let renewed = [(); 3].map(|()| Certificate::new("localhost"));
    let all = [std::slice::from_ref(&redan.certificate), &renewed].concat();
    let mut load = Load::by(&Way::Tls(redan.https, all), USUAL);
    for certificate in &renewed[..rounds(1, 3) as usize] {
        let is_served = async || {
            Client::connect_tls(redan.https, Version::Http1, certificate)
                .await
                .is_ok()
        };
        redan.write("tls.crt", &certificate.pem);
        until("the mismatch", async || {
            redan.status().await["config_error"].is_string()
        })
        .await;
        load.unharmed().await;
        assert!(!is_served().await);

        redan.write("tls.key", &certificate.key_pem);
        until("the new certificate", is_served).await;
        load.unharmed().await;
    }
    assert_eq!(app.leaked(), 0);
}
