//! `POST /purge`, which `redan purge` calls.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use http::uri::Authority;
use http::{HeaderMap, StatusCode, header};
use redan_cache_core::Purge;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};

use super::Admin;
use crate::xds::Hub;

pub const DEFAULT_TIMEOUT_SECS: u16 = 5;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub purges: Vec<Purge>,
    pub timeout_secs: Option<u16>,
}

/// The Envoys that were connected when the purge was made, by their ids.
#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub acknowledged: Vec<String>,
    pub unacknowledged: Vec<String>,
}

/// A web page can reach a loopback port. To send JSON, which `Json` insists on, it needs a
/// preflight that we never grant, or a name of its own that it has pointed here. It has no
/// token, and cannot make our certificate name its host.
pub(super) async fn handle(
    State(admin): State<Arc<Admin>>,
    headers: HeaderMap,
    Json(request): Json<Request>,
) -> Result<(StatusCode, Json<Report>), (StatusCode, String)> {
    if admin.door.borrow().is_open() && !names_loopback(&headers) {
        let cause = "the Host header must be localhost or a loopback address\n";
        return Err((StatusCode::FORBIDDEN, cause.to_owned()));
    }
    let count = request.purges.len();
    let number = (admin.hub.purge(request.purges))
        .map_err(|error| (StatusCode::BAD_REQUEST, format!("{error}\n")))?;
    // A URL may hold a secret, so none is logged.
    tracing::info!("took {count} to purge, {number} so far");
    let timeout = request.timeout_secs.unwrap_or(DEFAULT_TIMEOUT_SECS);
    let report = acknowledgements(&admin.hub, number, Duration::from_secs(timeout.into())).await;
    let status = if report.unacknowledged.is_empty() {
        StatusCode::OK
    } else {
        StatusCode::GATEWAY_TIMEOUT
    };
    Ok((status, Json(report)))
}

fn names_loopback(headers: &HeaderMap) -> bool {
    let host = headers.get(header::HOST).map(|value| value.as_bytes());
    let Some(Ok(authority)) = host.map(Authority::try_from) else {
        return false;
    };
    let host = authority.host().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// Waits until each node that is connected now has so many purges, or has left.
async fn acknowledgements(hub: &Hub, number: u64, timeout: Duration) -> Report {
    let deadline = Instant::now() + timeout;
    let mut news = hub.purge_news();
    let (mut report, mut awaited) = (Report::default(), hub.cache_streams());
    loop {
        awaited.retain(|stream, id| {
            match hub.purges_of(*stream) {
                Some(count) if count < number => return true,
                Some(_) => report.acknowledged.push(id.clone()),
                None => report.unacknowledged.push(id.clone()),
            }
            false
        });
        if awaited.is_empty() || timeout_at(deadline, news.changed()).await.is_err() {
            break;
        }
    }
    report.unacknowledged.extend(awaited.into_values());
    report.acknowledged.sort();
    report.unacknowledged.sort();
    report
}
