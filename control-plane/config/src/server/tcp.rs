//! `[server.tcp]`.

use std::ops::RangeInclusive;

use crate::diagnostic::{Fault, at};
use crate::key_path::KeyPath;
use crate::schema;

/// Linux's limits. Past them, Envoy would fail to open the socket.
const MAX_SECS: u32 = 32_767;
const MAX_PROBES: u32 = 127;
const MAX_BACKLOG: u32 = i32::MAX as u32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tcp {
    pub reuse_port: bool,
    pub fast_open: bool,
    pub keepalive: Option<Keepalive>,
    pub backlog: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Keepalive {
    pub idle_secs: u32,
    pub interval_secs: u32,
    pub probes: u32,
}

impl Tcp {
    pub(super) fn validate(server: &schema::Server) -> Result<Self, Fault> {
        let tcp = &server.tcp;
        if tcp.fast_open == Some(true) && server.listen_https.is_none() {
            let fault = fault("fast_open", "needs `listen_https`");
            return Err(fault.help("without TLS, a repeated first packet would repeat a request"));
        }
        Ok(Self {
            reuse_port: tcp.reuse_port.unwrap_or(true),
            fast_open: tcp.fast_open.unwrap_or(true),
            keepalive: keepalive(tcp)?,
            backlog: within("backlog", tcp.backlog, 1..=MAX_BACKLOG)?,
        })
    }

    /// Envoy changes a socket's options by opening another beside it, which takes `reuse_port`.
    pub fn can_become(&self, next: &Self) -> bool {
        self == next || self.reuse_port && next.reuse_port
    }
}

fn keepalive(tcp: &schema::Tcp) -> Result<Option<Keepalive>, Fault> {
    let idle_secs = within("keepalive_secs", tcp.keepalive_secs, 0..=MAX_SECS)?.unwrap_or(60);
    let detail = |key, value: Option<u32>, max| match value {
        Some(_) if idle_secs == 0 => Err(fault(key, "has no effect with `keepalive_secs = 0`")),
        _ => within(key, value, 1..=max),
    };
    let interval = detail(
        "keepalive_interval_secs",
        tcp.keepalive_interval_secs,
        MAX_SECS,
    )?;
    let probes = detail("keepalive_probes", tcp.keepalive_probes, MAX_PROBES)?;
    Ok((idle_secs > 0).then_some(Keepalive {
        idle_secs,
        interval_secs: interval.unwrap_or(15),
        probes: probes.unwrap_or(4),
    }))
}

fn within(key: &str, value: Option<u32>, range: RangeInclusive<u32>) -> Result<Option<u32>, Fault> {
    KeyPath(at!["server", "tcp"]).between(key, value, range)
}

fn fault(key: &str, problem: &str) -> Fault {
    Fault::new(at!["server", "tcp", key], format!("`{key}` {problem}"))
}
