//! `[tarpit]`.

use std::time::Duration;

use super::within;
use crate::config::diagnostic::{Fault, at};
use crate::config::schema::{self, fleet::Refusal};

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
        let usual = [Refusal::Waf, Refusal::Ban, Refusal::Address, Refusal::Tag];
        let hold = written.hold.clone().unwrap_or(usual.into());
        if hold.is_empty() {
            let fault = Fault::new(at!["tarpit", "hold"], "`hold` is empty, so nothing is held");
            return Err(fault.help("list the refusals, or leave it out"));
        }
        let max_held = within(
            "tarpit",
            "max_held",
            written.max_held.unwrap_or(1000),
            1..=1_000_000,
        )?;
        if let Some(all) = file.server.max_connections.filter(|all| *all <= max_held) {
            let message = format!("{max_held} held requests could take all {all} connections");
            return Err(Fault::new(at!["tarpit", "max_held"], message)
                .help("set `max_held` well below `max_connections`"));
        }
        let delay = within(
            "tarpit",
            "delay_secs",
            written.delay_secs.unwrap_or(5.0),
            0.1..=60.0,
        )?;
        Ok(Self {
            delay: Duration::from_secs_f64(delay),
            max_held,
            hold,
        })
    }
}
