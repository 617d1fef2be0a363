//! Certificates, protocols and listeners.

mod certificates;
mod clients;
mod http3;
mod peer;
mod pki;
mod proxy_protocol;
mod quic;
mod sockets;
mod validation;

use redan_harness::http::Response;
use redan_harness::{Origin, Seen};

const HTTPS: &str = "[server]\nlisten_https = '$HTTPS'\nworkers = 1\n";
const DEFAULT_PAIR: &str = "[tls]\ncert_path = 'tls.crt'\nkey_path = 'tls.key'\n";
const FINGERPRINT: &str = "x-client-cert-fingerprint";

/// Tells each client its fingerprint. The path says who may share the answer.
async fn mirror() -> Origin {
    Origin::scripted(async |seen: Seen| {
        let (control, vary) = match seen.target.as_str() {
            "/unmarked" => ("max-age=600", "accept"),
            "/public" => ("public, max-age=600", "accept"),
            "/varying" => ("public, max-age=600", FINGERPRINT),
            _ => ("no-store", "accept"),
        };
        let text = seen.header(FINGERPRINT).unwrap_or("anonymous").to_owned();
        let response = Response::builder()
            .header("cache-control", control)
            .header("vary", vary)
            .header("alt-svc", "h2=\":1\"");
        response.body(text.into()).unwrap()
    })
    .await
}
