//! The chart's last job: takes the Lease from the controller, and removes all that it has made.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::cluster::{self, Api};
use crate::lease::{self, Lease};
use crate::options::Home;
use crate::{credentials, status, wiring};

/// If Helm has not removed the controller by then, it wires the proxies again.
const PAUSE: Duration = Duration::from_secs(600);
const PATIENCE: Duration = Duration::from_secs(240);

pub async fn run(home: &Home) -> anyhow::Result<()> {
    let api = Api::connect().await?;
    Lease::new(&api, home).seize(PAUSE).await?;
    // The leader ends when it next tries to renew.
    sleep(2 * lease::PERIOD).await;
    let mirror = cluster::mirror(&api).await?;
    let sweeping = async {
        loop {
            let mut cluster = mirror.borrow().clone();
            // Helm cannot wait until all are replaced, and they keep what they have mounted.
            cluster.pods = Default::default();
            match wiring::sweep(&api, &cluster, &BTreeSet::new()).await {
                Ok(0) => return,
                Ok(_) => {}
                Err(error) => tracing::warn!("{error:#}"),
            }
            sleep(Duration::from_secs(1)).await;
        }
    };
    anyhow::ensure!(
        timeout(PATIENCE, sweeping).await.is_ok(),
        "some objects could not be removed"
    );
    let policies = mirror.borrow().policies.clone();
    for (key, policy) in policies.iter() {
        let status = status::uninstalled(policy.generation, &policy.status);
        if let Err(error) = api.set_status(key, &policy.uid, &status).await {
            tracing::warn!("{error:#}");
        }
    }
    api.delete(&credentials::ca_secret(&home.namespace)).await
}
