//! Each endpoint in `[upstreams]`: its name, a connection and a handshake. No request is sent.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use redan_config::address::parse_host;
use redan_config::draft::Draft;
use redan_config::upstream::Endpoint;
use redan_config::{Protocol, Trust, Upstream};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{AlertDescription, CertificateError, ClientConfig, RootCertStore};
use tokio::io::AsyncReadExt;
use tokio::net::{TcpStream, UnixStream};
use tokio::sync::{Semaphore, oneshot};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::report::Level;
use super::{Check, Finding};

const AT_ONCE: usize = 128;
const LONGEST_STEP: Duration = Duration::from_secs(10);
/// With TLS 1.3, a server refuses a client's certificate only after the handshake.
const LATE_ALERT: Duration = Duration::from_millis(300);

pub async fn examine(draft: &Draft) -> Vec<Finding> {
    let turns = Arc::new(Semaphore::new(AT_ONCE));
    let (mut findings, mut pools) = (Vec::new(), Vec::new());
    for (name, upstream) in draft.upstreams().unwrap_or_default() {
        let tls = match (upstream
            .trust
            .as_ref()
            .map(|trust| connector(&upstream, trust)))
        .transpose()
        {
            Ok(tls) => tls,
            Err(error) => {
                let message = format!("{name} was not tried: {error:#}");
                findings.push(Check::Upstream.warning(message, "Try it with `openssl s_client`."));
                continue;
            }
        };
        let upstream = Arc::new(upstream);
        let start = |endpoint: &Endpoint| {
            let probe = Probe {
                label: match &endpoint.socket {
                    Some(path) => format!("{name} at {path}"),
                    None => format!("{name} at {}:{}", endpoint.host.bracketed(), endpoint.port),
                },
                upstream: upstream.clone(),
                endpoint: endpoint.clone(),
                tls: tls.clone(),
            };
            let turns = turns.clone();
            tokio::spawn(async move {
                let _turn = turns.acquire().await;
                probe.run().await.unwrap_or_else(|finding| finding)
            })
        };
        pools.push(Vec::from_iter(upstream.endpoints.iter().map(start)));
    }
    for probes in pools {
        let mut pool = Vec::new();
        for probe in probes {
            pool.push(
                probe.await.unwrap_or_else(|error| {
                    Check::Upstream.failure(error, "Report this as a bug.")
                }),
            );
        }
        if pool.iter().any(|finding| finding.level == Level::Ok) {
            pool.iter_mut().for_each(Finding::tolerate);
        }
        findings.extend(pool);
    }
    findings
}

fn connector(upstream: &Upstream, trust: &Trust) -> anyhow::Result<TlsConnector> {
    let pem = match trust {
        Trust::System(path) => {
            std::fs::read(path).with_context(|| format!("cannot read {path}"))?
        }
        Trust::Pem(pem) => pem.clone().into_bytes(),
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&pem).flatten());
    let builder = ClientConfig::builder_with_provider(redan_config::crypto::provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    let mut config = match &upstream.identities.client {
        None => builder.with_no_client_auth(),
        Some(client) => builder.with_client_auth_cert(
            CertificateDer::pem_slice_iter(client.chain.as_bytes())
                .flatten()
                .collect(),
            (PrivateKeyDer::from_pem_slice(client.key.as_bytes()).ok())
                .context("its key is damaged")?,
        )?,
    };
    config.alpn_protocols = vec![match upstream.protocol {
        Protocol::Http1 => "http/1.1".into(),
        Protocol::Http2 => "h2".into(),
    }];
    Ok(Arc::new(config).into())
}

struct Probe {
    label: String,
    upstream: Arc<Upstream>,
    endpoint: Endpoint,
    tls: Option<TlsConnector>,
}

impl Probe {
    async fn run(&self) -> Result<Finding, Finding> {
        let (label, check) = (&self.label, Check::Upstream);
        let patience = self.upstream.connections.connect_timeout.min(LONGEST_STEP);
        if let Some(path) = &self.endpoint.socket {
            within(patience, UnixStream::connect(path))
                .await
                .map_err(|error| {
                    let remedy = "Start the application, and let Envoy's user write to its socket.";
                    check.failure(format!("{label} takes no connection: {error}"), remedy)
                })?;
            return Ok(check.fine(format!("{label} takes connections")));
        }
        let addresses = within(LONGEST_STEP, self.resolve())
            .await
            .map_err(|error| {
                check.failure(
                    format!("{label} does not resolve: {error}"),
                    "Correct the name in [upstreams], or this machine's DNS.",
                )
            })?;
        let tcp = within(patience, TcpStream::connect(&*addresses))
            .await
            .map_err(|error| {
                let remedy = match error.kind() {
                    io::ErrorKind::ConnectionRefused => {
                        "Start the application, or correct its address in [upstreams]."
                    }
                    _ => {
                        "Check the address in [upstreams], and the routes and firewalls on the way."
                    }
                };
                check.failure(format!("{label} takes no connection: {error}"), remedy)
            })?;
        let Some(tls) = &self.tls else {
            return Ok(check.fine(format!("{label} takes connections")));
        };
        let name = self.upstream.server_name().unwrap_or(&self.endpoint.host);
        let expected = parse_host(&name.to_string())
            .map_err(|cause| check.warning(cause, "Set `server_name`."))?;
        let handshake = within(patience, tls.connect(expected, tcp)).await;
        let mut stream = handshake.map_err(|error| self.refused(&error))?;
        match timeout(LATE_ALERT, stream.read(&mut [0])).await {
            Ok(Err(error)) if error.kind() == io::ErrorKind::InvalidData => {
                Err(self.refused(&error))
            }
            _ => Ok(check.fine(format!("{label} has a trusted certificate for {name}"))),
        }
    }

    /// On a thread that nothing waits for, since a lookup cannot be cancelled.
    async fn resolve(&self) -> io::Result<Vec<SocketAddr>> {
        let (host, port) = (self.endpoint.host.to_string(), self.endpoint.port);
        let (answer, answered) = oneshot::channel();
        let lookup = move || _ = answer.send((host, port).to_socket_addrs().map(Vec::from_iter));
        std::thread::Builder::new().spawn(lookup)?;
        answered.await.map_err(io::Error::other)?
    }

    fn refused(&self, error: &io::Error) -> Finding {
        use CertificateError::{
            Expired, ExpiredContext, NotValidForName, NotValidForNameContext, NotValidYet,
            NotValidYetContext, Other,
        };
        use rustls::Error::{AlertReceived, InvalidCertificate};

        let message = format!("{} fails at TLS: {error}", self.label);
        let remedy = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(InvalidCertificate(Other(_))) => {
                let remedy = "Envoy is less strict, and may accept it, as it does a CA's own certificate. Try a request.";
                return Check::Upstream.warning(message, remedy);
            }
            Some(InvalidCertificate(NotValidForName | NotValidForNameContext { .. })) => {
                "Set the upstream's `server_name` to a name in its certificate."
            }
            Some(InvalidCertificate(
                Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. },
            )) => "Renew the upstream's certificate, or set this machine's clock.",
            Some(InvalidCertificate(_)) => {
                "Set the upstream's `ca_path` to the CA that signed its certificate, and have it send its whole chain."
            }
            Some(AlertReceived(AlertDescription::NoApplicationProtocol)) => {
                "Change the upstream's `protocol`."
            }
            Some(AlertReceived(_)) => {
                "If the upstream demands a client certificate, set `cert_path` and `key_path` to one that it trusts. It must offer TLS 1.2 or later."
            }
            _ => "Check that this port speaks TLS. If it does not, write http://.",
        };
        Check::Upstream.failure(message, remedy)
    }
}

async fn within<T>(limit: Duration, step: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let late = |_| io::Error::new(io::ErrorKind::TimedOut, format!("no answer in {limit:?}"));
    timeout(limit, step).await.map_err(late)?
}
