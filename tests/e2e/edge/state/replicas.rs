//! What two processes with equal files have in common.

use redan_harness::Origin;

use super::{PAIR, XDS};
use crate::{single_route, site};

#[tokio::test]
async fn their_version_follows_the_certificate_and_not_their_ticket_keys() {
    let route = single_route(&Origin::saying("ok").await);
    let config = format!("[server]\nlisten_https = '127.0.0.1:8443'\n{PAIR}{XDS}{route}");
    let [first, replica, stranger] = [(); 3].map(|()| site(&config));
    replica.write("tls.crt", &first.certificate.pem);
    replica.write("tls.key", &first.certificate.key_pem);
    let mut versions = Vec::new();
    for site in [first, replica, stranger] {
        versions.push(site.serve().await.status().await["version"].clone());
    }
    assert_eq!(versions[0], versions[1]);
    assert_ne!(versions[0], versions[2]);
}
