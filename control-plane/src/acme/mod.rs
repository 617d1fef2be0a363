//! Obtains and renews certificates, one domain at a time (RFC 8555).

mod account;
mod challenge;
mod client;
mod order;
mod replicas;
mod standing;
mod stock;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::task::block_in_place;
use tokio::time::{sleep, timeout};

pub use replicas::relay;
pub use standing::Standing;
pub use stock::{Issued, stock};

use self::client::Authority;
use self::order::Unfinished;
use crate::clock::now;
use crate::config::acme::Acme;
use crate::config::printable;
use crate::reload::Publisher;
use crate::state::Records;

/// Due dates are on the wall clock, which can jump, as after a suspend.
const LONGEST_SLEEP_SECS: u64 = 60;
const ORDER_TIMEOUT: Duration = Duration::from_mins(5);

/// Never ends.
pub async fn follow(publisher: Arc<Publisher>) -> anyhow::Result<()> {
    let mut configs = publisher.config();
    loop {
        let config = configs.borrow_and_update().clone();
        let Some(acme) = &config.acme else {
            drop(config);
            configs.changed().await?;
            continue;
        };
        let store = Records::new(&config.state_dir, Some(&publisher.store));
        if let Err(error) = block_in_place(|| forget_expired(acme, &store, &publisher)) {
            tracing::warn!("the records of former domains stay for now: {error:#}");
        }
        let work = async {
            loop {
                attend(acme, &store, &publisher).await;
            }
        };
        // Other edits neither interrupt an order nor shorten a wait.
        let edited =
            configs.wait_for(|new| new.acme != config.acme || new.state_dir != config.state_dir);
        tokio::select! {
            () = work => {}
            edited = edited => drop(edited?),
        }
        publisher.learned.send_modify(|learned| {
            learned.standings.iter_mut().for_each(Standing::forgive);
        });
    }
}

/// Removes the records of domains that have left the file, once their certificates have expired.
/// Until then a domain may come back, or be another replica's.
fn forget_expired(acme: &Acme, store: &Records, publisher: &Publisher) -> anyhow::Result<()> {
    let is_former = |domain: &String| !acme.domains.contains(domain);
    for domain in store.names::<Issued>().into_iter().filter(is_former) {
        if matches!(store.read::<Issued>(&domain), Ok(Some(old)) if old.term.not_after < now()) {
            store.remove::<Issued>(&domain)?;
        }
    }
    for domain in store.names::<Unfinished>().into_iter().filter(is_former) {
        if matches!(store.read::<Unfinished>(&domain), Ok(Some(old)) if old.is_abandoned()) {
            store.remove::<Unfinished>(&domain)?;
        }
    }
    replicas::forget_leases(&publisher.store)
}

/// Renews the certificate that is most overdue, or waits a while.
async fn attend(acme: &Acme, store: &Records, publisher: &Publisher) {
    let standings = publisher.learned.borrow().standings.clone();
    let ours = standings
        .iter()
        .filter(|s| acme.domains.contains(&s.domain));
    let next = ours.min_by_key(|standing| standing.due(&acme.directory));
    let wait = next.map_or(1, |next| next.due(&acme.directory).saturating_sub(now()));
    let Some(Standing { domain, .. }) = next.filter(|_| wait == 0) else {
        return sleep(Duration::from_secs(wait.min(LONGEST_SLEEP_SECS))).await;
    };
    let unfinished = || block_in_place(|| Unfinished::load(store, &acme.directory, domain));
    let asked = unfinished().retry_at;
    if asked > now() {
        let defer = |_: &mut _, standing: &mut Standing| standing.retry_at = Some(asked);
        return stock::update(&publisher.learned, domain, defer);
    }
    challenge::until_a_gateway_serves(&publisher.hub).await;
    let ca = Authority::new(acme);
    let renewal = timeout(ORDER_TIMEOUT, renew(&ca, domain, store, publisher));
    let Some(outcome) = replicas::alone(&publisher.store, domain, renewal).await else {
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
            let mut record = unfinished();
            record.retry_at = ca.last_answer().retry_at;
            // Without it, only a restart or an edit would try too early.
            _ = block_in_place(|| store.write(domain, &record));
        }
        stock::update(&publisher.learned, domain, |_, standing| {
            let now = now();
            standing.retry_at = Some(ca.last_answer().retry_at);
            let wait = standing.fail(cause.clone(), &acme.directory, now) - now;
            tracing::error!("ACME failed for {domain}, and waits {wait} s: {cause}");
            pause = wait;
        });
    }
    block_in_place(|| replicas::release(&publisher.store, domain, pause));
}

async fn renew(
    ca: &Authority<'_>,
    domain: &str,
    store: &Records,
    publisher: &Publisher,
) -> anyhow::Result<()> {
    let acme = ca.settings;
    // The file may have been put back, or come with a new `state_dir`.
    let stored = block_in_place(|| Issued::load(store, domain))?;
    if let Some(fresh) = stored.filter(|stored| stored.term.renewal(&acme.directory) > now()) {
        fresh.install(&publisher.learned, domain);
        return Ok(());
    }
    block_in_place(|| store.expect_writable::<Issued>())?;
    let issued = order::complete(ca, domain, store, publisher).await?;
    let save = || (store.write(domain, &issued)).and_then(|()| store.remove::<Unfinished>(domain));
    let saved = block_in_place(save);
    let renewal = issued.term.renewal(&acme.directory);
    issued.install(&publisher.learned, domain);
    tracing::info!("got a certificate for {domain}");
    saved.context("the new certificate serves, but a restart would lose it")?;
    // Without a failure's wait, this would order one after another.
    anyhow::ensure!(
        renewal > now(),
        "the new certificate is due for renewal already; check the clock"
    );
    Ok(())
}
