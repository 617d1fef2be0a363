//! Authentication on the xDS and admin ports, and `redan certs`.

mod admin;
mod certs;
mod envoy;
mod xds;

use std::fs;
use std::net::SocketAddr;
use std::process::{Command, Output};
use std::sync::Arc;

use rcgen::{CertificateParams, Issuer, KeyPair, SanType};
use redan_harness::{Client, Site, Version};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use time::OffsetDateTime;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::REDAN;

const GATEWAY: &str = "spiffe://test/gateway/a";
const SIDECAR: &str = "spiffe://test/sidecar";

/// Where `redan certs` puts those two, without the extension.
const GATEWAY_FILES: &str = "certs/test-gateway-a";
const SIDECAR_FILES: &str = "certs/test-sidecar";

const SERVER_TLS: &str = "cert_path = 'certs/server.crt'\nkey_path = 'certs/server.key'\n";
const CLIENT_CA: &str = "client_ca_path = 'certs/ca.crt'\n";

/// A gateway with a private key to hand out. No test asks for its route.
const HTTPS: &str = "[server]\nlisten_https = '$HTTPS'\nworkers = 1\n\
    [tls]\ncert_path = 'tls.crt'\nkey_path = 'tls.key'\n\
    [upstreams]\napp = 'http://$HTTP'\n[[route]]\npath = '/app'\nupstream = 'app'\n";

fn with_gateways(pattern: &str) -> String {
    format!("{HTTPS}[xds]\nlisten = '$XDS'\n{SERVER_TLS}{CLIENT_CA}gateways = ['{pattern}']\n")
}

/// With a CA in `certs`, and another for the same names in `foreign`.
fn site(config: &str) -> Site {
    let site = crate::site(config);
    for folder in ["certs", "foreign"] {
        let names = format!("--server localhost --gateway {GATEWAY} --node {SIDECAR}");
        succeeds(&mut redan(&site, &format!("certs --dir {folder} {names}")));
    }
    site
}

/// Runs in the site's folder.
fn redan(site: &Site, arguments: &str) -> Command {
    let mut command = Command::new(REDAN);
    command.current_dir(site.path("")).env_clear();
    command.args(arguments.split(' '));
    command
}

/// Returns standard output.
#[track_caller]
fn succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn fails(command: &mut Command, cause: &str) {
    let Output { status, stderr, .. } = command.output().unwrap();
    let stderr = String::from_utf8(stderr).unwrap();
    assert!(!status.success(), "{command:?} succeeded");
    assert!(stderr.contains(cause), "{command:?}: {stderr}");
}

fn read(site: &Site, name: &str) -> String {
    fs::read_to_string(site.path(name)).unwrap()
}

/// Signs with the CA in `certs` what `redan certs` would not.
fn issue(site: &Site, stem: &str, uri: Option<&str>, expires: OffsetDateTime) {
    let ca_key = KeyPair::from_pem(&read(site, "certs/ca.key")).unwrap();
    let issuer = Issuer::from_ca_cert_pem(&read(site, "certs/ca.crt"), ca_key).unwrap();
    let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    let name = uri.map(|uri| SanType::URI(uri.try_into().unwrap()));
    params.subject_alt_names.extend(name);
    params.not_after = expires;
    site.write(
        &format!("{stem}.crt"),
        params.signed_by(&key, &issuer).unwrap().pem(),
    );
    site.write(&format!("{stem}.key"), key.serialize_pem());
}

/// Trusts the CA in `certs`, and shows the certificate in `STEM.crt`. HTTP/2 goes over TLS 1.2,
/// Envoy's default, where a refused certificate fails the handshake itself.
#[allow(deprecated)]
async fn connect(
    site: &Site,
    address: SocketAddr,
    version: Version,
    stem: Option<&str>,
) -> std::io::Result<Client> {
    let certificate = |name: &str| CertificateDer::from_pem_file(site.path(name)).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(certificate("certs/ca.crt")).unwrap();
    let tls = match version {
        Version::Http1 => &rustls::version::TLS13,
        Version::Http2 => &rustls::version::TLS12,
    };
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider).with_protocol_versions(&[tls]);
    let builder = builder.unwrap().with_root_certificates(roots);
    let config = match stem {
        None => builder.with_no_client_auth(),
        Some(stem) => {
            let key = PrivateKeyDer::from_pem_file(site.path(&format!("{stem}.key"))).unwrap();
            let chain = vec![certificate(&format!("{stem}.crt"))];
            builder.with_client_auth_cert(chain, key).unwrap()
        }
    };
    let (name, tcp) = (
        "localhost".try_into().unwrap(),
        TcpStream::connect(address).await?,
    );
    let stream = TlsConnector::from(Arc::new(config))
        .connect(name, tcp)
        .await?;
    Ok(Client::over(stream, version, "https").await)
}
