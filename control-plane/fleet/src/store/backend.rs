//! What a database must do for the store. Format 1 is a table of texts by key, in which each row
//! has the revision of the commit that last wrote it. A removed row stays for a while, without its
//! text, so that a reader can ask for all that has changed since a revision.
//!
//! In Valkey a revision is at least the time in milliseconds, so a server that comes back with older
//! data uses none twice.

pub const FORMAT: u32 = 1;

/// How many removed rows are remembered. A reader that is further behind reads everything again.
pub const REMEMBERED_REMOVALS: u32 = 10_000;

/// How far a reader has come.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Position {
    /// Drawn by the first commit, so that a database that has lost its data is known as another.
    /// Empty before that.
    pub epoch: String,
    pub revision: u64,
}

#[derive(Default)]
pub struct Changes {
    pub position: Position,
    /// The newest revision of which a removal was forgotten.
    pub floor: u64,
    /// These are all rows, and not only the changed ones.
    pub is_whole: bool,
    /// Key, revision, and the text unless it was removed.
    pub rows: Vec<(String, u64, Option<String>)>,
}

#[derive(Clone)]
pub struct Write {
    pub key: String,
    /// `None` removes the row.
    pub text: Option<String>,
    /// The revision that the row must still have, or 0 if it must be absent.
    pub expected: Option<u64>,
}

pub trait Backend: Send {
    fn changes(&mut self, since: &Position) -> anyhow::Result<Changes>;

    /// Makes all writes, or none and returns `false` if the epoch or a revision is not as expected.
    fn commit(&mut self, epoch: &str, writes: &[Write]) -> anyhow::Result<bool>;

    /// Differs whenever the database may have gone back in time.
    fn incarnation(&self) -> &str {
        ""
    }
}

#[derive(Debug)]
pub struct OtherFormat(u32);

impl std::fmt::Display for OtherFormat {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "it has format version {}, and this release reads {FORMAT}; upgrade Redan",
            self.0
        )
    }
}

pub fn expect_format(found: u32) -> anyhow::Result<()> {
    if found != FORMAT {
        anyhow::bail!(OtherFormat(found));
    }
    Ok(())
}
