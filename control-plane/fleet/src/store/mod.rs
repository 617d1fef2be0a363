//! What outlives the process, and what replicas share.
//!
//! Each process keeps a `mirror` of a `backend`, and asks for changes ten times a second. Replicas
//! never talk to each other: a change that depends on what was read commits only if that still
//! stands, and is otherwise worked out again.

mod backend;
mod mirror;
pub mod record;
mod reports;
mod sqlite;
#[cfg(test)]
mod tests;
mod valkey;

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};
use parking_lot::Mutex;
use redan_config::store::Location;
use redan_config::text::printable;
use tokio::task::block_in_place;
use tokio::time::sleep;

use backend::{Backend, Position};
use mirror::{Mirror, Pending};

pub use backend::Write;
pub use record::{Record, Unreadable};
pub use reports::ReplicaReports;

const POLL: Duration = Duration::from_millis(100);
/// The store and its replicas are often started together.
const START_PATIENCE: Duration = Duration::from_secs(10);
/// Each lost race is another replica's success.
const ATTEMPTS: usize = 50;

/// Reads come from a copy in memory. Writes block until the backend has them.
pub struct Store {
    pub location: Location,
    /// This process, among the replicas.
    pub replica: String,
    backend: Mutex<Box<dyn Backend>>,
    mirror: Mutex<Mirror>,
    /// Why the last reading failed.
    failure: Mutex<Option<String>>,
    /// The same for the last writing.
    write_failure: Mutex<Option<String>>,
}

/// Tells which records of one kind have changed.
pub struct Follower(Arc<Pending>);

impl Follower {
    /// Returns once there is something to take.
    pub async fn changed(&self) {
        _ = self.0.subscribe().wait_for(|names| !names.is_empty()).await;
    }

    pub fn take(&self) -> BTreeSet<String> {
        self.0.send_replace(BTreeSet::new())
    }
}

impl Write {
    pub fn put<T: Record>(name: &str, record: &T) -> Self {
        Self {
            text: Some(record::encode(record)),
            ..Self::remove::<T>(name)
        }
    }

    pub fn remove<T: Record>(name: &str) -> Self {
        Self {
            key: key::<T>(name),
            text: None,
            expected: None,
        }
    }
}

/// All methods that reach the backend block.
impl Store {
    pub fn new(location: Location) -> Self {
        let backend: Box<dyn Backend> = match &location {
            Location::Memory => Box::new(sqlite::Sqlite::new(None)),
            Location::File(file) => Box::new(sqlite::Sqlite::new(Some(file))),
            Location::Shared(server) => Box::new(valkey::Valkey::new(server.client.clone())),
        };
        Self {
            location,
            replica: random_name(),
            backend: Mutex::new(backend),
            mirror: Mutex::default(),
            failure: Mutex::default(),
            write_failure: Mutex::default(),
        }
    }

    /// Fails if there is a store and it cannot be read: to begin without it would lift every ban.
    pub async fn open(location: Location) -> anyhow::Result<Arc<Self>> {
        let (store, started) = (Self::new(location), Instant::now());
        while let Err(error) = block_in_place(|| store.read()) {
            match (error.is::<Unavailable>(), store.is_shared()) {
                (true, false) => bail!(
                    "{error}. Serving without it would lift its bans. Mend it, or move it away to start with none"
                ),
                (true, true) if started.elapsed() < START_PATIENCE => sleep(5 * POLL).await,
                _ => return Err(error),
            }
        }
        if let Location::Shared(server) = &store.location
            && let Err(error) = block_in_place(|| store.take_over(&server.former_file))
        {
            tracing::warn!("what this machine had stored stays behind: {error}");
        }
        Ok(Arc::new(store))
    }

    /// Moves in the records of an embedded store. Where both have one, ours stays.
    fn take_over(&self, file: &Path) -> anyhow::Result<()> {
        let former = Self::new(Location::File(file.to_owned()));
        former.read()?;
        let write = |(key, row): (&String, &mirror::Row)| Write {
            key: key.clone(),
            text: Some(row.text.to_string()),
            expected: None,
        };
        let writes = Vec::from_iter(former.mirror.lock().rows.iter().map(write));
        if writes.is_empty() {
            return Ok(());
        }
        self.update(|| {
            let mirror = self.mirror.lock();
            Ok(writes
                .iter()
                .filter(|write| !mirror.rows.contains_key(&write.key))
                .cloned()
                .collect())
        })?;
        tracing::info!(
            "moved {} records from {} into the store",
            writes.len(),
            file.display()
        );
        former.write(
            writes
                .into_iter()
                .map(|write| Write {
                    text: None,
                    ..write
                })
                .collect(),
        )
    }

    /// Never ends.
    pub async fn follow_backend(self: Arc<Self>) -> anyhow::Result<()> {
        loop {
            sleep(POLL).await;
            let store = self.clone();
            let outcome = tokio::task::spawn_blocking(move || store.read()).await?;
            let failure = outcome.err().map(|error| error.to_string());
            let before = std::mem::replace(&mut *self.failure.lock(), failure.clone());
            match (before, failure) {
                (None, Some(cause)) => {
                    tracing::error!("{cause}; what was last read stays in force")
                }
                (Some(_), None) => tracing::info!("the store answers again"),
                _ => {}
            }
        }
    }

    pub fn is_shared(&self) -> bool {
        matches!(self.location, Location::Shared(_))
    }

    /// The key by which a new file asks for another store than this one, which stays in use.
    pub fn is_left_by(&self, wanted: &Location) -> Option<&'static str> {
        match (&self.location, wanted) {
            (own, _) if own == wanted => None,
            (Location::File(_), Location::File(_)) => Some("server.state_dir"),
            _ => Some("store"),
        }
    }

    pub fn failure(&self) -> Option<String> {
        let of_reading = self.failure.lock().clone();
        of_reading.or_else(|| self.write_failure.lock().clone())
    }

    /// Differs whenever the store may have gone back in time.
    pub fn incarnation(&self) -> String {
        self.mirror.lock().incarnation.clone()
    }

    pub fn get<T: Record>(&self, name: &str) -> Result<Option<T>, Unreadable> {
        let key = key::<T>(name);
        let text = self.mirror.lock().rows.get(&key).map(|r| r.text.clone());
        let place = format_args!("the record {key} in the store");
        (text.map(|text| record::decode(text.as_bytes(), &place))).transpose()
    }

    pub fn names<T: Record>(&self) -> Vec<String> {
        let (mirror, prefix) = (self.mirror.lock(), key::<T>(""));
        Vec::from_iter(mirror.under(&prefix).map(|(name, _)| name.to_owned()))
    }

    pub fn follow<T: Record>(&self) -> Follower {
        Follower(self.mirror.lock().follow(key::<T>("")))
    }

    /// Writes all or nothing, whatever the records held.
    pub fn write(&self, writes: Vec<Write>) -> anyhow::Result<()> {
        self.commit(|| Ok(writes.clone()))
    }

    /// Makes the writes that `plan` gives, unless one of their records has changed since it looked.
    /// It then runs again. It may read the store, and must not write to it.
    pub fn update(
        &self,
        mut plan: impl FnMut() -> anyhow::Result<Vec<Write>>,
    ) -> anyhow::Result<()> {
        self.commit(|| {
            let mut writes = plan()?;
            let mirror = self.mirror.lock();
            for write in &mut writes {
                write.expected = Some(mirror.rows.get(&write.key).map_or(0, |row| row.revision));
            }
            Ok(writes)
        })
    }

    /// The mirror changes only under the backend's lock, so `plan` sees one state.
    fn commit(&self, mut plan: impl FnMut() -> anyhow::Result<Vec<Write>>) -> anyhow::Result<()> {
        // Callers would queue up behind each other's timeouts.
        if let Some(cause) = self.failure.lock().clone() {
            bail!(Unavailable(cause));
        }
        let mut backend = self.backend.lock();
        for _ in 0..ATTEMPTS {
            self.read_from(&mut **backend)?;
            let writes = plan()?;
            if writes.is_empty() {
                return Ok(());
            }
            let epoch = self.mirror.lock().position.epoch.clone();
            let outcome =
                (backend.commit(&epoch, &writes)).map_err(|error| self.unavailable(error));
            let failure = outcome.as_ref().err().map(ToString::to_string);
            let before = std::mem::replace(&mut *self.write_failure.lock(), failure.clone());
            if let (None, Some(cause)) = (before, failure) {
                tracing::error!("{cause}; nothing can be changed in it");
            }
            if outcome? {
                return self.read_from(&mut **backend);
            }
        }
        Err(self.unavailable(anyhow!("other replicas keep changing the same record")))
    }

    fn read(&self) -> anyhow::Result<()> {
        self.read_from(&mut **self.backend.lock())
    }

    fn read_from(&self, backend: &mut dyn Backend) -> anyhow::Result<()> {
        let since = self.mirror.lock().position.clone();
        let mut read = || {
            let mut changes = backend.changes(&since)?;
            for _ in 0..ATTEMPTS {
                let repairs = self.mirror.lock().repairs(&changes);
                if repairs.is_empty() {
                    return Ok(changes);
                }
                if backend.commit(&changes.position.epoch, &repairs)? {
                    let count = repairs.len();
                    tracing::warn!("the store had lost data; {count} records were put back");
                    return backend.changes(&Position::default());
                }
                changes = backend.changes(&Position::default())?;
            }
            bail!("it has lost data, which could not be put back")
        };
        let changes = read().map_err(|error| self.unavailable(error))?;
        let mirror = &mut *self.mirror.lock();
        mirror.apply(changes);
        backend.incarnation().clone_into(&mut mirror.incarnation);
        Ok(())
    }

    fn unavailable(&self, error: anyhow::Error) -> anyhow::Error {
        let cause = format!("cannot use the store {}: {error}", self.location);
        match error.is::<backend::OtherFormat>() {
            true => anyhow!(printable(&cause)),
            false => Unavailable(printable(&cause)).into(),
        }
    }
}

/// The fault is with the store, and not with what was asked of it.
#[derive(Debug)]
pub struct Unavailable(String);

impl std::fmt::Display for Unavailable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unavailable {}

fn key<T: Record>(name: &str) -> String {
    format!("{}/{name}", T::KIND)
}

pub fn random_name() -> String {
    format!("{:016x}", RandomState::new().hash_one(()))
}
