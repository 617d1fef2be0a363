//! How commands get their policies from the Kubernetes controller, in place of a file.

use anyhow::{Context, ensure};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use redan_compiler::Policy;
use redan_config::text::visible;
use redan_offline::simulator::{GatewayModel, Scope};

use super::instance::{self, Found};

/// Of one WafPolicy, as `NAMESPACE/NAME`, or else of all.
pub async fn model(
    found: &Found,
    policy: Option<&str>,
    scope: &Scope,
) -> anyhow::Result<GatewayModel> {
    let address = &found.client.endpoint;
    ensure!(
        found.status.kubernetes,
        "what answers on {address} is not the Kubernetes controller"
    );
    let query =
        policy.map(|name| format!("?policy={}", utf8_percent_encode(name, NON_ALPHANUMERIC)));
    let (_, body) = instance::get(
        &found.client,
        &format!("/profiles{}", query.unwrap_or_default()),
    )
    .await?;
    let profiles: Policy = serde_json::from_str(&body)
        .context("cannot read the controller's policies; use the `redan` of its release")?;
    if let Some(name) = policy {
        ensure!(
            !profiles.profiles.is_empty(),
            "no WafPolicy `{}` is in force; write it like shop/shop",
            visible(name)
        );
    }
    GatewayModel::of_cluster(profiles, scope)
}
