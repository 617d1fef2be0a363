//! One order, from the request to the certificate.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use instant_acme::{
    AuthorizationStatus, ChallengeStatus, ChallengeType, Error, Identifier, NewOrder, Order,
    OrderStatus, RetryPolicy,
};
use rcgen::KeyPair;
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::certificates::request_for;
use super::challenge::ServedChallenge;
use super::client::Authority;
use super::{Issued, Records, account};
use crate::Gateways;
use crate::clock::now;
use crate::store::{Record, Store};

const POLLING: RetryPolicy = RetryPolicy::new()
    .backoff(1.5)
    .timeout(Duration::from_mins(2));
const NO_SUCH_ACCOUNT: &str = "urn:ietf:params:acme:error:accountDoesNotExist";

/// What an attempt leaves for the next, which may be after a restart or on another replica. Stored
/// under the domain's name until its certificate is.
#[derive(Default, Serialize, Deserialize)]
pub struct PendingOrder {
    directory: String,
    /// The order's URL, and the key that its certificate is to be for.
    order: Option<(String, String)>,
    /// The CA has asked us not to come back before this.
    pub retry_at: u64,
    /// When a replica last took it up.
    touched_at: u64,
}

impl Record for PendingOrder {
    const KIND: &str = "acme/orders";
    const VERSION: u32 = 1;
}

impl PendingOrder {
    /// One that cannot be read costs a new order at worst.
    pub fn load(store: &Records, directory: &str, domain: &str) -> Self {
        let stored = store.read::<Self>(domain).ok().flatten();
        Self {
            directory: directory.to_owned(),
            touched_at: now(),
            ..(stored.filter(|stored| stored.directory == directory)).unwrap_or_default()
        }
    }

    /// No CA keeps an order, or makes us wait, for longer than a week.
    pub fn is_abandoned(&self) -> bool {
        self.touched_at + 7 * 86_400 < now()
    }
}

pub async fn complete(
    ca: &Authority<'_>,
    domain: &str,
    store: &Records,
    fleet: (&Arc<Store>, &Gateways),
) -> anyhow::Result<Issued> {
    let directory = &ca.settings.directory;
    let mut pending = block_in_place(|| PendingOrder::load(store, directory, domain));
    let (params, new_key) = request_for(domain)?;
    let (mut order, key) = match resume(ca, store, pending.order.take()).await? {
        Some(resumed) => resumed,
        None => {
            let order = place(ca, domain, store).await?;
            pending.order = Some((order.url().to_owned(), new_key.serialize_pem()));
            block_in_place(|| store.write(domain, &pending))?;
            (order, new_key)
        }
    };
    if order.state().status == OrderStatus::Pending {
        prove(&mut order, fleet).await?;
    }
    if order.state().status == OrderStatus::Ready {
        let request = params.serialize_request(&key)?;
        order.finalize_csr(request.der()).await?;
    }
    let chain = order.poll_certificate(&POLLING).await?;
    let issued = Issued::new(directory, domain, chain, key.serialize_pem());
    if issued.is_err() {
        block_in_place(|| store.remove::<PendingOrder>(domain))?;
    }
    issued.context("the CA's answer is of no use")
}

/// The earlier order, unless the CA has dropped it. Each new one counts against its limits.
async fn resume(
    ca: &Authority<'_>,
    store: &Records,
    earlier: Option<(String, String)>,
) -> anyhow::Result<Option<(Order, KeyPair)>> {
    let Some((url, Ok(key))) = earlier.map(|(url, key)| (url, KeyPair::from_pem(&key))) else {
        return Ok(None);
    };
    let found = async { anyhow::Ok(account::open(ca, store).await?.order(url).await?) };
    match found.await {
        Ok(mut order) => Ok((order.state().status != OrderStatus::Invalid).then_some((order, key))),
        // A problem document need not repeat the status.
        Err(_) if matches!(ca.last_answer().status, 400..=404 | 410) => Ok(None),
        Err(error) => Err(error),
    }
}

async fn place(ca: &Authority<'_>, domain: &str, store: &Records) -> anyhow::Result<Order> {
    let names = [Identifier::Dns(domain.to_owned())];
    let request = NewOrder::new(&names);
    let placed = async { anyhow::Ok(account::open(ca, store).await?.new_order(&request).await?) };
    match placed.await {
        // A private CA that was set up anew has forgotten its accounts.
        Err(error) if is_forgotten(&error) => Ok(account::register(ca, store)
            .await?
            .new_order(&request)
            .await?),
        outcome => outcome,
    }
}

fn is_forgotten(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Error::Api(problem)) if problem.r#type.as_deref() == Some(NO_SUCH_ACCOUNT))
}

async fn prove(
    order: &mut Order,
    (store, gateways): (&Arc<Store>, &Gateways),
) -> anyhow::Result<()> {
    let mut served = Vec::new();
    let mut authorizations = order.authorizations();
    while let Some(mut authorization) = authorizations.next().await.transpose()? {
        if authorization.status == AuthorizationStatus::Valid {
            continue;
        }
        let challenge = authorization.challenge(ChallengeType::Http01);
        let mut challenge = challenge.context("the CA offers no HTTP-01 challenge")?;
        let answer = challenge.key_authorization();
        served.push(
            ServedChallenge::everywhere(gateways, store, &challenge.token, answer.as_str()).await?,
        );
        if challenge.status == ChallengeStatus::Pending {
            challenge.set_ready().await?;
        }
    }
    let outcome = order.poll_ready(&POLLING).await;
    drop(served);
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
