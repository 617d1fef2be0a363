//! The keys that sign challenges. Each day has a random one, which all replicas share.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use parking_lot::Mutex;
use redan_challenge::keys::{Key, periods};
use redan_translate::RuntimeState;
use ring::rand::{SystemRandom, generate};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::task::block_in_place;
use tokio::time::timeout;

use crate::clock;
use crate::store::{Record, Store, Unavailable, Unreadable, Write};

const NAME: &str = "keys";

#[derive(Serialize, Deserialize)]
struct Stored {
    keys: Vec<Key>,
}

impl Record for Stored {
    const KIND: &str = "challenge";
    const VERSION: u32 = 1;
}

pub struct ChallengeKeys {
    store: Arc<Store>,
    runtime: watch::Sender<RuntimeState>,
    /// The lock keeps older keys from overtaking newer ones.
    are_needed: Mutex<bool>,
}

impl ChallengeKeys {
    pub fn new(store: Arc<Store>, runtime: watch::Sender<RuntimeState>) -> Self {
        Self {
            store,
            runtime,
            are_needed: Mutex::default(),
        }
    }

    /// Brings the runtime state up to date. Blocks.
    pub fn provide(&self, are_needed: bool) {
        *self.are_needed.lock() = are_needed;
        self.update();
    }

    /// Without the store, nodes keep what they have.
    fn update(&self) {
        let are_needed = self.are_needed.lock();
        match rotate(&self.store, *are_needed, clock::now()) {
            Ok(keys) => {
                _ = self.runtime.send_if_modified(|runtime| {
                    std::mem::replace(&mut runtime.challenge_keys, keys) != runtime.challenge_keys
                });
            }
            // The store reports its own failures.
            Err(error) if error.is::<Unavailable>() => {}
            Err(error) => tracing::error!("challenges get no new keys: {error}"),
        }
    }

    /// Never ends.
    pub async fn follow(self: Arc<Self>) -> anyhow::Result<()> {
        let follower = self.store.follow::<Stored>();
        loop {
            _ = timeout(Duration::from_secs(60), follower.changed()).await;
            follower.take();
            block_in_place(|| self.update());
        }
    }
}

/// Keys that are no longer needed run out by themselves, as another replica may use them.
fn rotate(store: &Store, are_needed: bool, now: u64) -> anyhow::Result<Vec<Key>> {
    let stored = || match store.get::<Stored>(NAME) {
        Err(Unreadable::Damaged(_)) => Ok(Vec::new()),
        found => found.map(|own| own.map(|own| own.keys).unwrap_or_default()),
    };
    let [oldest, coming @ ..] = periods(now);
    let renewed = || {
        let mut keys = stored()?;
        keys.retain(|key| key.period >= oldest);
        for period in coming {
            if are_needed && keys.iter().all(|key| key.period != period) {
                let secret = generate(&SystemRandom::new())
                    .map_err(|_| anyhow!("the system gives no randomness"))?;
                keys.push(Key {
                    period,
                    secret: secret.expose(),
                });
            }
        }
        anyhow::Ok(keys)
    };
    if renewed()? != stored()? {
        store.update(|| Ok(vec![Write::put(NAME, &Stored { keys: renewed()? })]))?;
    }
    Ok(stored()?)
}

#[cfg(test)]
mod tests {
    use redan_challenge::keys::PERIOD_SECS;
    use redan_config::store::Location;

    use super::*;

    #[test]
    fn replicas_agree_on_each_days_key_a_day_early_and_drop_it_a_day_late() {
        let folder = tempfile::tempdir().unwrap();
        let replicas = [0, 1].map(|_| Store::new(Location::File(folder.path().join("store"))));
        let on = |replica: usize, day: u64, are_needed| {
            rotate(&replicas[replica], are_needed, day * PERIOD_SECS + 7).unwrap()
        };
        let days = |keys: &[Key]| Vec::from_iter(keys.iter().map(|key| key.period));
        assert!(on(0, 10, false).is_empty());
        let first = on(0, 10, true);
        assert!(on(1, 10, true) == first && first[0].secret != first[1].secret);
        let second = on(1, 11, true);
        assert!(second[..2] == first);
        assert_eq!(days(&second), [10, 11, 12]);
        assert_eq!(days(&on(0, 12, true)), [11, 12, 13]);
        assert_eq!(days(&on(0, 14, false)), [13]);
    }

    #[test]
    fn the_first_format_is_read() {
        let text = format!(
            r#"{{"version":1,"keys":[{{"period":9,"secret":{:?}}}]}}"#,
            [7; 32]
        );
        let stored: Stored = crate::store::record::decode(text.as_bytes(), &"").unwrap();
        assert!(
            stored.keys
                == [Key {
                    period: 9,
                    secret: [7; 32]
                }]
        );
    }
}
