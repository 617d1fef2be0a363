//! Finds where OpenID providers keep their keys.

mod discovery;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use redan_config::Config;
use redan_config::gates::{Auth, Keys};
use redan_config::text::printable;
use redan_translate::RuntimeState;
use redan_translate::runtime::Issuer;
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};
use tracing::{info, warn};

const REFRESH: Duration = Duration::from_secs(3600);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LAST_RETRY: Duration = Duration::from_secs(30);

/// Never ends.
pub async fn follow(
    mut config: watch::Receiver<Arc<Config>>,
    runtime: watch::Sender<RuntimeState>,
) -> anyhow::Result<()> {
    let mut tasks = JoinSet::new();
    let mut followed = BTreeMap::<Issuer, AbortHandle>::new();
    let mut checked = BTreeSet::new();
    loop {
        let current = config.borrow_and_update().clone();
        let profiles = current
            .gates
            .auth
            .values()
            .filter(|auth| auth.needs_discovery());
        let wanted: BTreeSet<_> = profiles.map(Issuer::of).collect();
        let named = BTreeSet::from_iter(current.gates.auth.values().filter_map(keys_url));
        for (url, roots) in named.difference(&checked).cloned() {
            tasks.spawn(discovery::check_keys(url, roots));
        }
        checked = named;
        drop(current);
        for (issuer, task) in followed.extract_if(.., |issuer, _| !wanted.contains(issuer)) {
            task.abort();
            runtime.send_if_modified(|runtime| runtime.providers.remove(&issuer).is_some());
        }
        while tasks.try_join_next().is_some() {}
        for issuer in wanted {
            let start = |issuer: &Issuer| tasks.spawn(follow_one(issuer.clone(), runtime.clone()));
            followed.entry(issuer).or_insert_with_key(start);
        }
        if config.changed().await.is_err() {
            return std::future::pending().await;
        }
    }
}

fn keys_url(auth: &Auth) -> Option<(String, Option<String>)> {
    match &auth.keys {
        Keys::Remote(endpoint) => Some((endpoint.url.clone(), auth.roots.clone())),
        Keys::Local(_) | Keys::Discovered => None,
    }
}

/// After a failure, what was found before still holds.
async fn follow_one(issuer: Issuer, runtime: watch::Sender<RuntimeState>) {
    let (mut retry, mut reported) = (FIRST_RETRY, None);
    let url = printable(&issuer.url);
    loop {
        match discovery::discover(&issuer.url, issuer.roots.as_deref()).await {
            Ok(provider) => {
                let keys = provider.jwks_uri.clone();
                let changed = runtime.send_if_modified(|runtime| {
                    runtime.providers.insert(issuer.clone(), provider.clone()) != Some(provider)
                });
                if changed || reported.is_some() {
                    info!("discovered the OpenID provider {url}");
                    discovery::check_keys(keys, issuer.roots.clone()).await;
                }
                (retry, reported) = (FIRST_RETRY, None);
                tokio::time::sleep(REFRESH).await;
            }
            Err(error) => {
                let cause = printable(&format!("{error:#}"));
                if reported.as_ref() != Some(&cause) {
                    warn!("cannot discover the OpenID provider {url}, and will try again: {cause}");
                }
                reported = Some(cause);
                tokio::time::sleep(retry).await;
                retry = LAST_RETRY.min(retry * 2);
            }
        }
    }
}
