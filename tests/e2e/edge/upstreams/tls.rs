//! Verified TLS to several endpoints, and client certificates.

use redan_harness::{Certificate, get};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};

use super::*;
use crate::site;

#[allow(deprecated, reason = "ring is the provider that is built")]
async fn demanding(own: &Certificate, client: &Certificate) -> Origin {
    let der = |c: &Certificate| CertificateDer::from_pem_slice(c.pem.as_bytes()).unwrap();
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut roots = RootCertStore::empty();
    roots.add(der(client)).unwrap();
    let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
    let key = PrivateKeyDer::from_pem_slice(own.key_pem.as_bytes()).unwrap();
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(verifier.build().unwrap())
        .with_single_cert(vec![der(own)], key);
    Origin::accepting(Arc::new(config.unwrap()).into(), "mutual").await
}

#[tokio::test]
async fn each_endpoint_proves_its_own_name_and_may_ask_for_ours() {
    // One file holds all roots, so only names tell these apart.
    let [by_name, by_address, shared] = ["localhost", "127.0.0.1", "app.test"].map(issued);
    let (client, stranger) = (
        Certificate::new("redan.test"),
        Certificate::new("other.test"),
    );
    let named = Origin::with_tls(&by_name, "named").await;
    let numbered = Origin::with_tls(&by_address, "numbered").await;
    let common = Origin::with_tls(&shared, "common").await;
    let mutual = demanding(&by_address, &client).await;
    let at = |host, origin: &Origin| format!("https://{host}:{}", origin.address.port());
    let (name, address) = ("localhost", "127.0.0.1");
    let keys = |more| format!("ca_path = 'ca.pem'\n{PATIENT}\n{more}");
    let pair = "cert_path = 'client.crt'\nkey_path = 'client.key'\nprotocol = 'http2'";
    let site = site(
        &[
            pool(
                "own",
                &[at(name, &named), at(address, &numbered)],
                &keys(""),
            ),
            pool(
                "swapped",
                &[at(address, &named), at(name, &numbered)],
                &keys(""),
            ),
            pool(
                "shared",
                &[at(address, &common), at(name, &named)],
                &keys("server_name = 'App.test'"),
            ),
            upstream(
                "wrong",
                &format!("url = '{}'\nca_path = 'ca.pem'", at(name, &common)),
            ),
            pool("anonymous", &[at(address, &mutual)], &keys("")),
            pool("mutual", &[at(address, &mutual)], &keys(pair)),
        ]
        .concat(),
    );
    site.write(
        "ca.pem",
        [&*by_name.pem, &by_address.pem, &shared.pem].concat(),
    );
    site.write("client.crt", &stranger.pem);
    site.write("client.key", &stranger.key_pem);
    let redan = site.run().await;
    assert_eq!(serving(&redan, "/own").await, "named numbered");
    assert_eq!(serving(&redan, "/shared").await, "common");
    for target in ["/swapped", "/wrong", "/anonymous", "/mutual"] {
        assert_unavailable(&get(redan.http, target).await);
    }

    redan.write("client.crt", &client.pem);
    redan.write("client.key", &client.key_pem);
    until_serving(&redan, "/mutual", "mutual").await;
    assert_eq!(mutual.last().version, redan_harness::http::Version::HTTP_2);
    let shown = redan.process.stderr() + &redan.status().await.to_string();
    for key in [client.key_pem, stranger.key_pem] {
        assert!(!shown.contains(key.lines().nth(2).unwrap()));
    }
}

/// Self-signed, under a subject of its own.
fn issued(name: &str) -> Certificate {
    let key = rcgen::KeyPair::generate().unwrap();
    let mut params = rcgen::CertificateParams::new([name.to_owned()]).unwrap();
    (params.distinguished_name).push(rcgen::DnType::CommonName, name);
    Certificate {
        pem: params.self_signed(&key).unwrap().pem(),
        key_pem: key.serialize_pem(),
    }
}
