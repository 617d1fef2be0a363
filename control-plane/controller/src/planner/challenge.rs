//! The keys for an ancestor's challenges. They come from the CA's key, so each leader has the same.

use redan_challenge::keys::{Key, periods};
use sha2::{Digest, Sha256};

pub type Seed = [u8; 32];

pub fn current_periods() -> [u64; 3] {
    periods(redan_fleet::clock::now())
}

pub fn keys(seed: &Seed, identity: &str) -> Vec<Key> {
    let key = |period: u64| {
        let hash =
            Sha256::new_with_prefix(Sha256::digest(identity)).chain_update(period.to_be_bytes());
        let secret = hash.chain_update(seed).finalize().into();
        Key { period, secret }
    };
    current_periods().map(key).into()
}
