//! Keeps all but the probes from clients without the token or a listed certificate, and from web pages.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::{HeaderValue, StatusCode, header};
use redan_config::ports::PortPolicy;
use redan_xds::transport::{Peer, names_loopback};

use super::Admin;

pub async fn require_proof(
    State(admin): State<Arc<Admin>>,
    Extension(peer): Extension<Peer>,
    request: Request,
    next: Next,
) -> Response {
    let authorization = request.headers().get(header::AUTHORIZATION);
    let refusal = refusal(&admin.policy.borrow(), &peer, authorization);
    match refusal {
        Some(response) => response,
        None => next.run(request).await,
    }
}

/// A web page can reach a loopback port. To send JSON, which `Json` insists on, it needs a
/// preflight that we never grant, or a name of its own that it has pointed here. It has no
/// token, and cannot make our certificate name its host.
pub async fn refuse_pages(
    State(admin): State<Arc<Admin>>,
    request: Request,
    next: Next,
) -> Response {
    if admin.policy.borrow().is_open() && !names_loopback(request.headers()) {
        let cause = "the Host header must be localhost or a loopback address\n";
        return (StatusCode::FORBIDDEN, cause).into_response();
    }
    next.run(request).await
}

fn refusal(
    policy: &PortPolicy,
    peer: &Peer,
    authorization: Option<&HeaderValue>,
) -> Option<Response> {
    let cause = match (&policy.token, authorization, peer.name()) {
        _ if peer.is_privileged() => return None,
        (Some(token), Some(given), _) if token.is_in(given) => return None,
        (Some(_), Some(_), _) => "the bearer token is wrong".to_owned(),
        (_, _, Some(name)) => format!("{name} is not among `clients` in [admin]"),
        (None, ..) => "a client certificate is required".to_owned(),
        _ if policy.privileged.is_empty() => "a bearer token is required".to_owned(),
        _ => "a bearer token or a client certificate is required".to_owned(),
    };
    peer.log_refusal(&cause);
    let body = format!("{cause}\n");
    // A 401 must name a scheme that would help (RFC 9110, section 15.5.2).
    Some(match policy.token {
        Some(_) => {
            let challenge = [(header::WWW_AUTHENTICATE, "Bearer realm=\"redan\"")];
            (StatusCode::UNAUTHORIZED, challenge, body).into_response()
        }
        None => (StatusCode::FORBIDDEN, body).into_response(),
    })
}
