//! The HTTP client for a CA. It notes when the CA asks us to wait (RFC 8555, 6.6 and 7.4).

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use http::{HeaderValue, Request, header};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use instant_acme::{Account, AccountBuilder, BodyWrapper, BytesResponse, Error, HttpClient};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

use crate::auth;
use crate::clock::now;
use crate::config::acme::Acme;

/// Let's Encrypt's limits last a week at most.
const LONGEST_WAIT: u64 = 7 * 86_400;

/// A CA, during one attempt.
pub struct Authority<'a> {
    pub settings: &'a Acme,
    retry_at: Arc<AtomicU64>,
}

impl<'a> Authority<'a> {
    pub fn new(settings: &'a Acme) -> Self {
        let retry_at = Arc::default();
        Self { settings, retry_at }
    }

    /// The time that its last answer named, or 0.
    pub fn retry_at(&self) -> u64 {
        self.retry_at.load(Relaxed)
    }

    pub fn accounts(&self) -> anyhow::Result<AccountBuilder> {
        let connector = HttpsConnectorBuilder::new();
        let connector = match &self.settings.roots {
            None => connector.with_provider_and_platform_verifier(auth::provider())?,
            Some(pem) => {
                let mut roots = RootCertStore::empty();
                let certificates = CertificateDer::pem_slice_iter(pem.as_bytes());
                roots.add_parsable_certificates(certificates.flatten());
                let tls = ClientConfig::builder_with_provider(auth::provider())
                    .with_safe_default_protocol_versions()?
                    .with_root_certificates(roots)
                    .with_no_client_auth();
                connector.with_tls_config(tls)
            }
        };
        let connector = connector.https_only().enable_http1().build();
        Ok(Account::builder_with_http(Box::new(Attentive {
            client: Box::new(Client::builder(TokioExecutor::new()).build(connector)),
            retry_at: self.retry_at.clone(),
        })))
    }
}

struct Attentive {
    client: Box<dyn HttpClient>,
    retry_at: Arc<AtomicU64>,
}

impl HttpClient for Attentive {
    fn request(
        &self,
        request: Request<BodyWrapper<Bytes>>,
    ) -> Pin<Box<dyn Future<Output = Result<BytesResponse, Error>> + Send>> {
        let (response, retry_at) = (self.client.request(request), self.retry_at.clone());
        Box::pin(async move {
            let response = response.await?;
            let asked = response.parts.headers.get(header::RETRY_AFTER);
            retry_at.store(asked.and_then(|at| time(at, now())).unwrap_or(0), Relaxed);
            Ok(response)
        })
    }
}

/// RFC 9110, 10.2.3.
fn time(retry_after: &HeaderValue, now: u64) -> Option<u64> {
    let at = match retry_after.to_str().ok()?.parse() {
        Ok(seconds) => now.saturating_add(seconds),
        Err(_) => redan_http::date(retry_after.as_bytes())?.as_secs(),
    };
    Some(at.min(now + LONGEST_WAIT))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_a_week_at_most() {
        let times = [
            "3600",
            "Thu, 01 Jan 1970 01:00:00 GMT",
            "99999999999",
            "soon",
        ]
        .map(|text| time(&HeaderValue::from_static(text), 10));
        assert_eq!(times, [Some(3610), Some(3600), Some(604_810), None]);
    }
}
