//! Clients that take their time.

use redan_harness::{Origin, Raw};

use crate::{run, single_route};

#[tokio::test]
async fn unfinished_headers_and_handshakes_time_out_and_a_slow_upload_does_not() {
    let origin = Origin::saying("ok").await;
    let route = single_route(&origin) + "waf_profile = 'p'\n[waf_profile.p]\n";
    let tls = "[server]\nlisten_https = '$HTTPS'\nworkers = 1\n\
               [tls]\ncert_path = 'tls.crt'\nkey_path = 'tls.key'\n";
    let (plain, secure) = (run(&route).await, run(&(route + tls)).await);
    let head = "POST / HTTP/1.1\r\nhost: a\r\ncontent-type: text/plain\r\ncontent-length: 2\r\n";
    let mut upload = Raw::connect(plain.http).await;
    upload.write(format!("{head}\r\na")).await;
    let mut handshake = Raw::connect(secure.https).await;
    let mut headers = Raw::connect(plain.http).await;
    headers.write(head).await;

    assert_eq!(headers.reply().await.status, 408);
    assert!(handshake.rest().await.is_empty());
    upload.write("b").await;
    assert_eq!(upload.reply().await.status, 200);
}
