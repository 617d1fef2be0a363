//! The embedded store: one SQLite file in the state folder.

use std::fs::{DirBuilder, OpenOptions};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};

use super::backend::{self, Backend, Changes, FORMAT, Position, REMEMBERED_REMOVALS, Write};
use super::random_name;

const TABLES: &str = "
    CREATE TABLE rows (key TEXT PRIMARY KEY, revision INTEGER NOT NULL, text TEXT);
    CREATE INDEX by_revision ON rows (revision);
    CREATE INDEX removed ON rows (revision) WHERE text IS NULL;
    CREATE TABLE meta (epoch TEXT NOT NULL, revision INTEGER NOT NULL, floor INTEGER NOT NULL);
    INSERT INTO meta VALUES ('', 0, 0);";

/// The file is made by the first write, so a read-only machine runs until it needs one.
pub struct Sqlite {
    /// Without one, nothing outlives the process.
    file: Option<PathBuf>,
    connection: Option<Connection>,
}

impl Sqlite {
    pub fn new(file: Option<&Path>) -> Self {
        Self {
            file: file.map(Path::to_owned),
            connection: None,
        }
    }

    /// A folder that we may not enter could hold one.
    fn exists(&self) -> bool {
        let is_there = |file: &PathBuf| {
            (file.try_exists()).unwrap_or_else(|error| error.kind() == ErrorKind::PermissionDenied)
        };
        self.connection.is_some() || self.file.as_ref().is_some_and(is_there)
    }

    fn connection(&mut self) -> anyhow::Result<&mut Connection> {
        let connection = match self.connection.take() {
            Some(open) => open,
            None => open(self.file.as_deref())?,
        };
        Ok(self.connection.insert(connection))
    }
}

fn open(file: Option<&Path>) -> anyhow::Result<Connection> {
    if let Some(file) = file.filter(|file| !file.exists()) {
        let folder = file.parent().unwrap_or(file);
        (DirBuilder::new().recursive(true).mode(0o700)).create(folder)?;
        (OpenOptions::new().append(true).create(true).mode(0o600)).open(file)?;
    }
    let mut connection = file.map_or_else(Connection::open_in_memory, Connection::open)?;
    connection.busy_timeout(Duration::from_secs(5))?;
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")?;
    let setup = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    match setup.pragma_query_value(None, "user_version", |row| row.get(0))? {
        0 => setup.execute_batch(&format!("{TABLES} PRAGMA user_version = {FORMAT};"))?,
        found => backend::expect_format(found)?,
    }
    setup.commit()?;
    Ok(connection)
}

/// The position, and the newest revision of which a removal was forgotten.
fn meta(connection: &Connection) -> rusqlite::Result<(Position, u64)> {
    let mut query = connection.prepare("SELECT epoch, revision, floor FROM meta")?;
    query.query_row([], |row| {
        let (epoch, revision) = (row.get(0)?, row.get::<_, i64>(1)? as u64);
        Ok((Position { epoch, revision }, row.get::<_, i64>(2)? as u64))
    })
}

impl Backend for Sqlite {
    fn changes(&mut self, since: &Position) -> anyhow::Result<Changes> {
        if !self.exists() {
            return Ok(Changes::default());
        }
        let reading = self.connection()?.transaction()?;
        let (position, floor) = meta(&reading)?;
        let is_whole =
            since.epoch != position.epoch || !(floor..=position.revision).contains(&since.revision);
        let mut query =
            reading.prepare("SELECT key, revision, text FROM rows WHERE revision > ?")?;
        let after = if is_whole { 0 } else { since.revision as i64 };
        let rows = query.query_map([after], |row| {
            Ok((row.get(0)?, row.get::<_, i64>(1)? as u64, row.get(2)?))
        })?;
        Ok(Changes {
            position,
            floor,
            is_whole,
            rows: rows.collect::<Result<_, _>>()?,
        })
    }

    fn commit(&mut self, epoch: &str, writes: &[Write]) -> anyhow::Result<bool> {
        let writing =
            (self.connection()?).transaction_with_behavior(TransactionBehavior::Immediate)?;
        let (position, _) = meta(&writing)?;
        if position.epoch != epoch {
            return Ok(false);
        }
        let revision = position.revision as i64 + 1;
        let mut find =
            writing.prepare("SELECT revision FROM rows WHERE key = ? AND text NOT NULL")?;
        let mut put = writing.prepare("INSERT OR REPLACE INTO rows VALUES (?, ?, ?)")?;
        for write in writes {
            if let Some(expected) = write.expected {
                let found: Option<i64> =
                    find.query_row([&write.key], |row| row.get(0)).optional()?;
                if found.unwrap_or(0) as u64 != expected {
                    return Ok(false);
                }
            }
            put.execute(params![write.key, revision, write.text])?;
        }
        drop((find, put));
        let epoch = match epoch {
            "" => random_name(),
            known => known.to_owned(),
        };
        writing.execute(
            "UPDATE meta SET epoch = ?, revision = ?, floor = coalesce(
                (SELECT revision FROM rows WHERE text IS NULL ORDER BY revision DESC LIMIT 1 OFFSET ?),
                floor)",
            params![epoch, revision, REMEMBERED_REMOVALS],
        )?;
        let forget = "DELETE FROM rows WHERE text IS NULL AND revision <= (SELECT floor FROM meta)";
        writing.execute(forget, [])?;
        writing.commit()?;
        Ok(true)
    }
}
