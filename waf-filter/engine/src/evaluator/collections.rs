//! Collections that outlive a request, such as `IP`.
//!
//! The host's store cannot delete keys, so records live in a fixed number of slots, chosen by the
//! hash of their key. A full slot drops the record that would expire first. Each change is one
//! atomic update of its slot, so that counters are right across workers.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use redan_filter_api::update;
use serde::{Deserialize, Serialize};

use crate::host::Host;
use crate::seclang::{Collection, Value};
use crate::transform::Transform;

const SLOTS: u16 = 8192;
/// With [`SLOTS`], this bounds the store at 32 MiB.
const SLOT_BYTES: usize = 4096;
/// A change that would make a record larger is not made.
const RECORD_BYTES: usize = 2048;
/// Longer values are cut.
const VALUE_BYTES: usize = 512;
/// The first byte of a slot. The rest is a list of records in postcard.
const FORMAT: u8 = 1;
/// In place of the time at which a variable expires: it goes when its record times out.
const WITH_RECORD: u64 = u64::MAX;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Record {
    hash: Vec<u8>,
    /// When it times out. Times are seconds since the Unix epoch.
    expires: u64,
    /// By name in lower case, each with the time at which it expires.
    pub variables: BTreeMap<Vec<u8>, (Value, u64)>,
}

impl Record {
    pub fn set(&mut self, name: &[u8], change: impl FnOnce(&Value) -> Value) {
        let (old, expires) = self
            .variables
            .remove(name)
            .unwrap_or((Value::Unset, WITH_RECORD));
        let value = match change(&old) {
            Value::Unset => return,
            Value::Text(text) => Value::text(text.get(..VALUE_BYTES).unwrap_or(&text)),
            number => number,
        };
        self.variables.insert(name.to_vec(), (value, expires));
    }

    /// The variable may get its value only from a later rule.
    pub fn expire(&mut self, name: &[u8], at: u64) {
        self.variables.entry(name.to_vec()).or_default().1 = at;
    }

    /// The seconds that rules have set as its `TIMEOUT`.
    fn own_timeout(&self) -> Option<u64> {
        let (seconds, _) = self.variables.get(&b"timeout"[..])?;
        u64::try_from(seconds.number())
            .ok()
            .filter(|&seconds| seconds > 0)
    }

    /// When its last variable goes.
    fn end(&self) -> u64 {
        let ends = self
            .variables
            .values()
            .map(|&(_, own)| end_of(own, self.expires));
        ends.max().unwrap_or(0)
    }
}

/// A variable with an expiry of its own outlasts its record's timeout.
fn end_of(own: u64, record: u64) -> u64 {
    if own == WITH_RECORD { record } else { own }
}

/// A collection that this request has opened. It is read when a rule first looks into it.
#[derive(Clone, Debug)]
pub(super) struct OpenCollection {
    pub collection: Collection,
    pub key: Value,
    hash: Vec<u8>,
    record: OnceCell<Record>,
}

impl OpenCollection {
    pub fn new(collection: Collection, [tenant, application]: [&str; 2], key: Value) -> Self {
        let name = [
            &[collection as u8],
            tenant.as_bytes(),
            &[0],
            application.as_bytes(),
            &[0],
            &key.bytes(),
        ]
        .concat();
        let mut hash = Vec::new();
        Transform::Sha1.apply(&name, &mut hash);
        Self {
            collection,
            key,
            hash,
            record: OnceCell::new(),
        }
    }

    /// Its key in the shared store.
    fn slot(&self) -> Vec<u8> {
        let start = self.hash.first_chunk().copied().unwrap_or_default();
        (u16::from_le_bytes(start) % SLOTS).to_string().into()
    }

    pub fn record(&self, host: &dyn Host) -> &Record {
        self.record.get_or_init(|| {
            let slot = host
                .get(&self.slot())
                .map(|(slot, _)| slot)
                .unwrap_or_default();
            let records = if slot.is_empty() {
                Vec::new()
            } else {
                decode(&slot, host.now().as_secs())
            };
            records
                .into_iter()
                .find(|record| record.hash == self.hash)
                .unwrap_or_default()
        })
    }

    /// Applies `change`, which also gets the time, to the stored record.
    pub fn update(&mut self, host: &dyn Host, timeout: u32, change: impl Fn(&mut Record, u64)) {
        let now = host.now().as_secs();
        let latest = update(host, &self.slot(), |slot| {
            let mut records = decode(slot, now);
            let own = records.iter().position(|record| record.hash == self.hash);
            let old = own.map(|index| records.remove(index)).unwrap_or_default();
            let mut latest = old.clone();
            change(&mut latest, now);
            if encode(std::slice::from_ref(&latest)).len() > RECORD_BYTES {
                latest = old;
            }
            latest.hash.clone_from(&self.hash);
            latest.expires = now + latest.own_timeout().unwrap_or(timeout.into());
            records.insert(0, latest.clone());
            loop {
                let slot = encode(&records);
                let others = records.iter().enumerate().skip(1).rev();
                match others.min_by_key(|(_, record)| record.end()) {
                    Some((index, _)) if slot.len() > SLOT_BYTES => drop(records.remove(index)),
                    _ => return Some((slot, latest)),
                }
            }
        });
        self.record = OnceCell::from(latest.unwrap_or_default());
    }
}

/// The records of a slot that have not expired, the latest first.
fn decode(slot: &[u8], now: u64) -> Vec<Record> {
    let bytes = slot.strip_prefix(&[FORMAT]).unwrap_or_default();
    let mut records: Vec<Record> = postcard::from_bytes(bytes).unwrap_or_default();
    records.retain_mut(|record| {
        let timeout = record.expires;
        record
            .variables
            .retain(|_, (_, own)| end_of(*own, timeout) > now);
        !record.variables.is_empty()
    });
    records
}

fn encode(records: &[Record]) -> Vec<u8> {
    postcard::to_extend(records, vec![FORMAT]).unwrap_or_default()
}
