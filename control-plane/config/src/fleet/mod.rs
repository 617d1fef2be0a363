//! What a fleet does as one, and what its nodes do with a client that they know.

mod bans;
mod events;
mod origins;
mod rollout;
mod tarpit;

use std::path::Path;

use crate::diagnostic::{Fault, at};
use crate::{Inputs, Server, schema};

pub use bans::{Bans, MAX_BANS, Reputation};
pub use events::Events;
pub use origins::Origins;
pub use rollout::Rollout;
pub use tarpit::Tarpit;

/// An absent table is a feature that is off.
pub struct Fleet {
    pub bans: Bans,
    pub events: Option<Events>,
    pub reputation: Option<Reputation>,
    pub origins: Option<Origins>,
    pub tarpit: Option<Tarpit>,
    pub rollout: Option<Rollout>,
}

impl Fleet {
    /// Whether nodes report blocks and traps, for the control plane to act on.
    pub fn wants_reports(&self) -> bool {
        self.reputation.is_some() || self.rollout.is_some()
    }
}

pub(super) fn validate(
    file: &schema::File,
    server: &Server,
    folder: &Path,
    inputs: &mut Inputs,
    warnings: &mut Vec<Fault>,
) -> Result<Fleet, Fault> {
    for (table, is_written) in [
        ("origins", file.origins.is_some()),
        ("tarpit", file.tarpit.is_some()),
    ] {
        if is_written && !file.is_gateway() {
            let message = format!("[{table}] needs a gateway, and this file has no listeners");
            return Err(Fault::new(at![table], message));
        }
    }
    let reputation = (file.reputation.as_ref())
        .map(|written| Reputation::validate(file, written, server, warnings))
        .transpose()?;
    Ok(Fleet {
        bans: Bans::validate(file, server, folder, inputs)?,
        events: Events::validate(&file.events)?,
        reputation,
        origins: (file.origins.as_ref())
            .map(|written| Origins::load(written, folder, inputs))
            .transpose()?,
        tarpit: (file.tarpit.as_ref())
            .map(|written| Tarpit::validate(file, written))
            .transpose()?,
        rollout: file.rollout.as_ref().map(Rollout::validate).transpose()?,
    })
}
