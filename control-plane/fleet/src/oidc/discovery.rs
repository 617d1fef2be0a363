//! OpenID Connect Discovery 1.0, section 4.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use bytes::Bytes;
use http::{Request, StatusCode, header};
use http_body_util::{BodyExt, Empty, Limited};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use redan_config::Trust;
use redan_config::gates::Endpoint;
use redan_config::text::{printable, visible};
use redan_translate::runtime::Provider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_DOCUMENT: usize = 1 << 20;

/// `roots` are PEM text, in place of the system's.
pub async fn discover(issuer: &str, roots: Option<&str>) -> anyhow::Result<Provider> {
    let url = format!(
        "{}/.well-known/openid-configuration",
        issuer.trim_end_matches('/')
    );
    let endpoint = Endpoint::new(&url, roots).map_err(|cause| anyhow!("the URL {cause}"))?;
    let document = tokio::time::timeout(TIMEOUT, get(&endpoint))
        .await
        .context("no answer")??;
    let provider: Provider =
        serde_json::from_slice(&document).context("its document is malformed")?;
    ensure!(
        provider.issuer == issuer,
        "it calls itself `{:.200}`, and `issuer` must be exactly that",
        provider.issuer
    );
    let named = [
        ("jwks_uri", Some(&provider.jwks_uri)),
        (
            "authorization_endpoint",
            provider.authorization_endpoint.as_ref(),
        ),
        ("token_endpoint", provider.token_endpoint.as_ref()),
        (
            "end_session_endpoint",
            provider.end_session_endpoint.as_ref(),
        ),
    ];
    for (key, url) in named.into_iter().filter_map(|(key, url)| Some((key, url?))) {
        let named = Endpoint::new(url, roots).map_err(|cause| anyhow!("its `{key}` {cause}"))?;
        // A distant provider must not point Envoy at services on its own machine.
        let downgraded = endpoint.url.starts_with("https:") && !named.url.starts_with("https:");
        ensure!(!downgraded, "its `{key}` must start with https://");
    }
    Ok(provider)
}

/// Envoy fetches the keys, and does not say why it cannot. So we try too, and log the cause.
pub async fn check_keys(url: String, roots: Option<String>) {
    let Ok(endpoint) = Endpoint::new(&url, roots.as_deref()) else {
        return;
    };
    let outcome = tokio::time::timeout(TIMEOUT, get(&endpoint)).await;
    if let Err(error) = outcome.context("no answer").and_then(|outcome| outcome) {
        // A query may hold a key.
        let place = url.split('?').next().unwrap_or_default();
        let cause = printable(&format!("{place}, so no token is valid yet: {error:#}"));
        tracing::warn!("cannot fetch the keys from {cause}");
    }
}

async fn get(endpoint: &Endpoint) -> anyhow::Result<Bytes> {
    let pem = match &endpoint.server.trust {
        None => Vec::new(),
        Some(Trust::Pem(pem)) => pem.clone().into_bytes(),
        Some(Trust::System(path)) => {
            std::fs::read(path).context("cannot read the system's roots")?
        }
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&pem).flatten());
    let tls = ClientConfig::builder_with_provider(redan_config::crypto::provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    let connector = HttpsConnectorBuilder::new()
        .with_tls_config(tls)
        .https_or_http();
    let client = Client::builder(TokioExecutor::new()).build(connector.enable_http1().build());
    let request = Request::get(&endpoint.url)
        .header(header::ACCEPT, "application/json")
        .header(header::USER_AGENT, "redan");
    let response = client.request(request.body(Empty::<Bytes>::new())?).await?;
    if let Some(location) = response.headers().get(header::LOCATION) {
        let (status, location) = (response.status(), visible(location));
        bail!("it answers {status}, and redirects are not followed; it points to {location:.500}");
    }
    ensure!(
        response.status() == StatusCode::OK,
        "it answers {}",
        response.status()
    );
    let body = Limited::new(response.into_body(), MAX_DOCUMENT)
        .collect()
        .await;
    Ok(body.map_err(|error| anyhow!(error))?.to_bytes())
}
