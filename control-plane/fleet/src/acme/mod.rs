//! Obtains and renews certificates, one domain at a time (RFC 8555).

mod account;
mod certificates;
mod challenge;
mod client;
mod issued;
mod order;
mod records;
mod renewal;
mod replicas;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use redan_config::acme::Acme;
use redan_config::text::printable;
use tokio::task::block_in_place;
use tokio::time::{sleep, timeout};

use self::client::Authority;
use self::order::PendingOrder;
use crate::Gateways;
use crate::clock::now;
use crate::store::Store;

pub use certificates::Certificates;
pub use issued::Issued;
pub use records::Records;
pub use renewal::Renewal;
pub(crate) use replicas::relay;

/// Due dates are on the wall clock, which can jump, as after a suspend.
const LONGEST_SLEEP_SECS: u64 = 60;
const ORDER_TIMEOUT: Duration = Duration::from_mins(5);

/// Never ends.
pub(crate) async fn follow(
    certificates: Arc<Certificates>,
    gateways: Gateways,
) -> anyhow::Result<()> {
    let mut configs = gateways.config.clone();
    loop {
        let config = configs.borrow_and_update().clone();
        let Some(acme) = &config.acme else {
            drop(config);
            configs.changed().await?;
            continue;
        };
        let records = Records::new(&config.state_dir, Some(&certificates.store));
        if let Err(error) = block_in_place(|| forget_expired(acme, &records, &certificates.store)) {
            tracing::warn!("the records of former domains stay for now: {error:#}");
        }
        let work = async {
            loop {
                renew_next(acme, &records, &certificates, &gateways).await;
            }
        };
        // Other edits neither interrupt an order nor shorten a wait.
        let edited =
            configs.wait_for(|new| new.acme != config.acme || new.state_dir != config.state_dir);
        tokio::select! {
            () = work => {}
            edited = edited => drop(edited?),
        }
        certificates.forget_failures();
    }
}

/// Removes the records of domains that have left the file, once their certificates have expired.
/// Until then a domain may come back, or be another replica's.
fn forget_expired(acme: &Acme, records: &Records, store: &Store) -> anyhow::Result<()> {
    let is_former = |domain: &String| !acme.domains.contains(domain);
    for domain in records.names::<Issued>().into_iter().filter(is_former) {
        if matches!(records.read::<Issued>(&domain), Ok(Some(old)) if old.term.not_after < now()) {
            records.remove::<Issued>(&domain)?;
        }
    }
    for domain in records
        .names::<PendingOrder>()
        .into_iter()
        .filter(is_former)
    {
        if matches!(records.read::<PendingOrder>(&domain), Ok(Some(old)) if old.is_abandoned()) {
            records.remove::<PendingOrder>(&domain)?;
        }
    }
    replicas::forget_leases(store)
}

/// Renews the certificate that is most overdue, or waits a while.
async fn renew_next(
    acme: &Acme,
    records: &Records,
    certificates: &Certificates,
    gateways: &Gateways,
) {
    let renewals = certificates.renewals();
    let ours = renewals
        .iter()
        .filter(|renewal| acme.domains.contains(&renewal.domain));
    let next = ours.min_by_key(|renewal| renewal.due(&acme.directory));
    let wait = next.map_or(1, |next| next.due(&acme.directory).saturating_sub(now()));
    let Some(Renewal { domain, .. }) = next.filter(|_| wait == 0) else {
        return sleep(Duration::from_secs(wait.min(LONGEST_SLEEP_SECS))).await;
    };
    let pending = || block_in_place(|| PendingOrder::load(records, &acme.directory, domain));
    let asked = pending().retry_at;
    if asked > now() {
        let defer = |_: &mut _, renewal: &mut Renewal| renewal.retry_at = Some(asked);
        return certificates.update(domain, defer);
    }
    challenge::until_a_gateway_serves(gateways).await;
    let ca = Authority::new(acme);
    let attempt = timeout(
        ORDER_TIMEOUT,
        renew(&ca, domain, records, certificates, gateways),
    );
    let Some(outcome) = replicas::alone(&certificates.store, domain, attempt).await else {
        return sleep(Duration::from_secs(1)).await;
    };
    let mut pause = 0;
    let late = |_| {
        Err(anyhow::anyhow!(
            "the CA did not finish in {ORDER_TIMEOUT:?}"
        ))
    };
    if let Err(error) = outcome.unwrap_or_else(late) {
        let cause = printable(&format!("{:.1000}", format!("{error:#}")));
        if ca.last_answer().retry_at > now() {
            let mut record = pending();
            record.retry_at = ca.last_answer().retry_at;
            // Without it, only a restart or an edit would try too early.
            _ = block_in_place(|| records.write(domain, &record));
        }
        certificates.update(domain, |_, renewal| {
            let now = now();
            renewal.retry_at = Some(ca.last_answer().retry_at);
            let wait = renewal.fail(cause.clone(), &acme.directory, now) - now;
            tracing::error!("ACME failed for {domain}, and waits {wait} s: {cause}");
            pause = wait;
        });
    }
    block_in_place(|| replicas::release(&certificates.store, domain, pause));
}

async fn renew(
    ca: &Authority<'_>,
    domain: &str,
    records: &Records,
    certificates: &Certificates,
    gateways: &Gateways,
) -> anyhow::Result<()> {
    let acme = ca.settings;
    // The file may have been put back, or come with a new `state_dir`.
    let stored = block_in_place(|| Issued::load(records, domain))?;
    if let Some(fresh) = stored.filter(|stored| stored.term.renewal(&acme.directory) > now()) {
        certificates.install(domain, fresh);
        return Ok(());
    }
    block_in_place(|| records.expect_writable::<Issued>())?;
    let issued = order::complete(ca, domain, records, (&certificates.store, gateways)).await?;
    let save =
        || (records.write(domain, &issued)).and_then(|()| records.remove::<PendingOrder>(domain));
    let saved = block_in_place(save);
    let renewal = issued.term.renewal(&acme.directory);
    certificates.install(domain, issued);
    tracing::info!("got a certificate for {domain}");
    saved.context("the new certificate serves, but a restart would lose it")?;
    // Without a failure's wait, this would order one after another.
    anyhow::ensure!(
        renewal > now(),
        "the new certificate is due for renewal already; check the clock"
    );
    Ok(())
}
