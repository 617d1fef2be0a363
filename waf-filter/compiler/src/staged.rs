//! The filter's configuration during a roll-out, and what the filter reports of it.
//!
//! Format 1 is `REDANMIX`, the format's number in 4 bytes, little-endian, and [`Staged`] in postcard.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Problem;

const MAGIC: &[u8] = b"REDANMIX";
const FORMAT: u32 = 1;

/// The property in which a request carries a [`Tally`] to the access log.
pub const TALLY_PROPERTY: &str = "redan_tally";
/// The property of a request whose block must not count against its client.
pub const BLAMELESS_PROPERTY: &str = "redan_blameless";

/// Each policy is a bundle.
#[derive(Serialize, Deserialize)]
pub struct Staged<'a> {
    pub enforced: &'a [u8],
    /// For the named routes that `enforced` has no profile for.
    pub backstop: Option<&'a [u8]>,
    pub trial: Option<Trial<'a>>,
}

#[derive(Serialize, Deserialize)]
pub struct Trial<'a> {
    /// Names one stage of one roll-out.
    pub token: u64,
    /// Judges each request too, without any effect on it.
    pub compared: &'a [u8],
    /// Whether the new policy is the enforced one.
    pub enforces_new: bool,
}

impl<'a> Staged<'a> {
    pub fn encode(&self) -> Result<Vec<u8>, Problem> {
        postcard::to_extend(self, [MAGIC, &FORMAT.to_le_bytes()].concat()).map_err(Problem::general)
    }

    /// Any other configuration is one policy, which is enforced.
    pub fn decode(configuration: &'a [u8]) -> Result<Self, Problem> {
        let Some(rest) = configuration.strip_prefix(MAGIC) else {
            return Ok(Self {
                enforced: configuration,
                backstop: None,
                trial: None,
            });
        };
        let rest = rest.strip_prefix(&FORMAT.to_le_bytes());
        let rest = rest.ok_or_else(|| {
            Problem::general("the roll-out has a newer format; upgrade the filter")
        })?;
        postcard::from_bytes(rest).map_err(|_| Problem::general("the roll-out is damaged"))
    }
}

/// Whether a filter's configuration has only bundles that this build compiled.
pub fn is_precompiled(configuration: &[u8]) -> bool {
    Staged::decode(configuration).is_ok_and(|staged| {
        let compared = staged.trial.map(|trial| trial.compared);
        let all = [Some(staged.enforced), staged.backstop, compared];
        all.into_iter().flatten().all(crate::bundle::is_own)
    })
}

/// How two policies judged the same requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub token: u64,
    pub requests: u64,
    pub blocked_by_both: u64,
    pub blocked_by_old_only: u64,
    pub blocked_by_new_only: u64,
}

impl Tally {
    pub fn of(token: u64) -> Self {
        Self {
            token,
            ..Self::default()
        }
    }

    pub fn count(&mut self, old_blocks: bool, new_blocks: bool) {
        self.add(&Self {
            token: self.token,
            requests: 1,
            blocked_by_both: (old_blocks && new_blocks).into(),
            blocked_by_old_only: (old_blocks && !new_blocks).into(),
            blocked_by_new_only: (!old_blocks && new_blocks).into(),
        });
    }

    /// A tally of another stage adds nothing.
    pub fn add(&mut self, other: &Self) {
        if other.token != self.token {
            return;
        }
        for (sum, more) in [
            (&mut self.requests, other.requests),
            (&mut self.blocked_by_both, other.blocked_by_both),
            (&mut self.blocked_by_old_only, other.blocked_by_old_only),
            (&mut self.blocked_by_new_only, other.blocked_by_new_only),
        ] {
            *sum = sum.saturating_add(more);
        }
    }

    /// Reads what `Display` writes. A later filter may add numbers at the end.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut numbers = str::from_utf8(text)
            .ok()?
            .split(' ')
            .map(|n| n.parse().ok());
        Some(Self {
            token: numbers.next()??,
            requests: numbers.next()??,
            blocked_by_both: numbers.next()??,
            blocked_by_old_only: numbers.next()??,
            blocked_by_new_only: numbers.next()??,
        })
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (old, new) = (self.blocked_by_old_only, self.blocked_by_new_only);
        write!(
            f,
            "{} {} {} {old} {new}",
            self.token, self.requests, self.blocked_by_both
        )
    }
}
