//! `POST /purge`, which `redan purge` calls.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use http::StatusCode;
use redan_cache_core::Purge;
use redan_fleet::purges;
use serde::{Deserialize, Serialize};

use super::Admin;
use super::delivery::{Refusal, Report, acknowledgements, attempt};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub purges: Vec<Purge>,
    pub timeout_secs: Option<u16>,
}

pub(super) async fn handle(
    State(admin): State<Arc<Admin>>,
    Json(request): Json<Request>,
) -> Result<(StatusCode, Json<Report>), Refusal> {
    let count = request.purges.len();
    let serial = attempt(|| admin.fleet.purges.add(request.purges))?;
    // A URL may hold a secret, so none is logged.
    tracing::info!("took {count} to purge");
    let report = acknowledgements(&admin.hub, purges::TOPIC, serial, request.timeout_secs).await;
    Ok((report.status(), Json(report)))
}
