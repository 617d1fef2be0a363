//! The keys that seal TLS session tickets. They are never stored, so they end with the process.

use std::time::Duration;

use anyhow::anyhow;
use redan_translate::RuntimeState;
use ring::rand::{SecureRandom, SystemRandom};
use tokio::sync::watch;

const PERIOD: Duration = Duration::from_hours(8);
/// A ticket is good for at least two periods, and no key lives longer than three.
const KEPT: usize = 3;
const KEY_BYTES: usize = 80;

pub fn new_key() -> anyhow::Result<Vec<u8>> {
    let mut key = vec![0; KEY_BYTES];
    (SystemRandom::new().fill(&mut key)).map_err(|_| anyhow!("the system gives no randomness"))?;
    Ok(key)
}

/// Never ends.
pub async fn rotate(runtime: watch::Sender<RuntimeState>) -> anyhow::Result<()> {
    rotate_every(PERIOD, runtime).await
}

async fn rotate_every(
    period: Duration,
    runtime: watch::Sender<RuntimeState>,
) -> anyhow::Result<()> {
    loop {
        tokio::time::sleep(period).await;
        let key = new_key()?;
        runtime.send_modify(|runtime| {
            runtime.ticket_keys.insert(0, key);
            runtime.ticket_keys.truncate(KEPT);
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_new_key_leads_and_the_two_before_it_stay() {
        let (runtime, mut news) = watch::channel(RuntimeState::default());
        let _rotation = tokio::spawn(rotate_every(Duration::from_millis(1), runtime));
        let mut newest_first: Vec<Vec<u8>> = Vec::new();
        for _ in 0..5 {
            news.changed().await.unwrap();
            let keys = news.borrow_and_update().ticket_keys.clone();
            assert!(keys[0].len() == 80 && !newest_first.contains(&keys[0]));
            newest_first.insert(0, keys[0].clone());
            assert_eq!(keys, newest_first[..newest_first.len().min(3)]);
        }
    }
}
