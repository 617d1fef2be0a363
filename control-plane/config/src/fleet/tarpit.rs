//! `[tarpit]`.

use std::time::Duration;

use crate::diagnostic::{Fault, at};
use crate::key_path::KeyPath;
use crate::schema;
use crate::schema::fleet::Refusal;

pub struct Tarpit {
    pub delay: Duration,
    pub max_held: u32,
    pub hold: Vec<Refusal>,
}

impl Tarpit {
    pub(super) fn validate(
        file: &schema::File,
        written: &schema::fleet::Tarpit,
    ) -> Result<Self, Fault> {
        let table = KeyPath(at!["tarpit"]);
        let usual = [Refusal::Waf, Refusal::Ban, Refusal::Address, Refusal::Tag];
        let hold = written.hold.clone().unwrap_or(usual.into());
        if hold.is_empty() {
            let fault = table.fault("hold", "`hold` is empty, so nothing is held");
            return Err(fault.help("list the refusals, or leave it out"));
        }
        let max_held = table.between("max_held", written.max_held, 1..=1_000_000)?;
        let max_held = max_held.unwrap_or(1000);
        if let Some(all) = file.server.max_connections.filter(|all| *all <= max_held) {
            let message = format!("{max_held} held requests could take all {all} connections");
            return Err(table
                .fault("max_held", message)
                .help("set `max_held` well below `max_connections`"));
        }
        let delay = table.between("delay_secs", written.delay_secs, 0.1..=60.0)?;
        Ok(Self {
            delay: Duration::from_secs_f64(delay.unwrap_or(5.0)),
            max_held,
            hold,
        })
    }
}
