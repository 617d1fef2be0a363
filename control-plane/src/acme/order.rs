//! One order, from the request to the certificate.

use std::time::Duration;

use anyhow::{Context, bail};
use instant_acme::{
    AuthorizationStatus, ChallengeType, Error, Identifier, NewOrder, Order, OrderStatus,
    RetryPolicy,
};

use super::account;
use super::challenge::Offered;
use super::stock::{Issued, application};
use crate::config::acme::Acme;
use crate::reload::Publisher;
use crate::state::Records;

const POLLING: RetryPolicy = RetryPolicy::new()
    .backoff(1.5)
    .timeout(Duration::from_mins(2));
const NO_SUCH_ACCOUNT: &str = "urn:ietf:params:acme:error:accountDoesNotExist";

pub async fn complete(
    acme: &Acme,
    domain: &str,
    store: &Records,
    publisher: &Publisher,
) -> anyhow::Result<Issued> {
    let mut order = place(acme, domain, store).await?;
    prove(&mut order, publisher).await?;
    let (params, key) = application(domain)?;
    let request = params.serialize_request(&key)?;
    order.finalize_csr(request.der()).await?;
    let chain = order.poll_certificate(&POLLING).await?;
    Issued::new(&acme.directory, domain, chain, key.serialize_pem())
        .context("the CA's answer is of no use")
}

async fn place(acme: &Acme, domain: &str, store: &Records) -> anyhow::Result<Order> {
    let names = [Identifier::Dns(domain.to_owned())];
    let request = NewOrder::new(&names);
    let placed = async {
        anyhow::Ok(
            account::open(acme, store)
                .await?
                .new_order(&request)
                .await?,
        )
    };
    match placed.await {
        // A private CA that was set up anew has forgotten its accounts.
        Err(error) if is_forgotten(&error) => Ok(account::register(acme, store)
            .await?
            .new_order(&request)
            .await?),
        outcome => outcome,
    }
}

fn is_forgotten(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Error::Api(problem)) if problem.r#type.as_deref() == Some(NO_SUCH_ACCOUNT))
}

async fn prove(order: &mut Order, publisher: &Publisher) -> anyhow::Result<()> {
    let mut offered = Vec::new();
    let mut authorizations = order.authorizations();
    while let Some(mut authorization) = authorizations.next().await.transpose()? {
        if authorization.status == AuthorizationStatus::Valid {
            continue;
        }
        let challenge = authorization.challenge(ChallengeType::Http01);
        let mut challenge = challenge.context("the CA offers no HTTP-01 challenge")?;
        let answer = challenge.key_authorization();
        offered.push(Offered::everywhere(publisher, &challenge.token, answer.as_str()).await?);
        challenge.set_ready().await?;
    }
    let outcome = order.poll_ready(&POLLING).await;
    drop(offered);
    if matches!(outcome, Ok(OrderStatus::Ready)) {
        return Ok(());
    }
    // The order says only that it failed. The challenge says why.
    let mut authorizations = order.authorizations();
    while let Some(Ok(mut authorization)) = authorizations.next().await {
        let challenges = authorization.refresh().await.map(|state| &state.challenges);
        if let Some(problem) = challenges
            .into_iter()
            .flatten()
            .find_map(|c| c.error.as_ref())
        {
            bail!("the CA could not validate the domain: {problem}");
        }
    }
    outcome?;
    bail!("the CA declared the order invalid")
}
