//! Keeps the kernel's copy of the bans, for `xdp_interface`. Envoy has its own, whatever happens here.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ipnet::IpNet;
use redan_config::Config;
use redan_config::fleet::MAX_BANS;
use redan_xdp::{Filter, Listener};

use super::Ban;
use crate::clock;

const RETRY: Duration = Duration::from_secs(10);

pub struct Drops {
    /// Whether the listeners are on this machine.
    has_envoy: bool,
    /// With the configuration that its maps follow.
    loaded: Option<(Filter, Arc<Config>)>,
    /// What the last attempt came to, and when.
    last: Option<(Result<(), String>, Instant)>,
    /// By the filters before this one.
    dropped_before: u64,
}

impl Drops {
    pub fn new(has_envoy: bool) -> Self {
        Self {
            has_envoy,
            loaded: None,
            last: None,
            dropped_before: 0,
        }
    }

    /// Whether packets are being dropped, and how many have been. `None` if none is to be.
    pub fn state(&self) -> Option<(bool, u64)> {
        let dropped = self
            .loaded
            .as_ref()
            .map_or(0, |(filter, _)| filter.dropped());
        Some((self.last.as_ref()?.0.is_ok(), self.dropped_before + dropped))
    }

    /// `changed` are the networks whose stored bans differ from those of the last call.
    pub fn follow(
        &mut self,
        config: &Arc<Config>,
        stored: &BTreeMap<IpNet, Ban>,
        changed: &[IpNet],
    ) {
        let interface = &config.fleet.bans.xdp_interface;
        if (self.loaded.as_ref()).is_some_and(|(_, old)| old.fleet.bans.xdp_interface != *interface)
        {
            self.unload();
            self.last = None;
        }
        let Some(interface) = interface else {
            self.last = None;
            return;
        };
        if self.loaded.is_none()
            && self
                .last
                .as_ref()
                .is_some_and(|(_, at)| at.elapsed() < RETRY)
        {
            return;
        }
        let outcome = match self.update(config, stored, changed) {
            // A predecessor has the interface until it ends.
            Ok(filter) => filter.attach(interface),
            Err(error) => {
                self.unload();
                Err(error)
            }
        };
        let outcome = outcome.map_err(|error| format!("{error:#}"));
        match &outcome {
            _ if self.last.as_ref().is_some_and(|(old, _)| *old == outcome) => {}
            Ok(()) => tracing::info!("banned clients' packets are dropped on {interface}"),
            Err(cause) => tracing::warn!(
                "cannot drop packets on {interface}: {cause}; banned clients get 403"
            ),
        }
        self.last = Some((outcome, Instant::now()));
    }

    fn unload(&mut self) {
        self.dropped_before += self.loaded.take().map_or(0, |(filter, _)| filter.dropped());
    }

    fn update(
        &mut self,
        config: &Arc<Config>,
        stored: &BTreeMap<IpNet, Ban>,
        changed: &[IpNet],
    ) -> anyhow::Result<&mut Filter> {
        anyhow::ensure!(self.has_envoy, "only `redan run` can");
        let (bans, mut due) = (&config.fleet.bans, changed.to_vec());
        let is_first = self.loaded.is_none();
        let (filter, followed) = match &mut self.loaded {
            Some(loaded) => loaded,
            // A new block list comes before the old one goes.
            none => none.insert((Filter::load(3 * MAX_BANS)?, config.clone())),
        };
        if is_first {
            due.extend(bans.listed.iter().chain(stored.keys()));
        }
        if is_first || !Arc::ptr_eq(followed, config) {
            filter.set_scope(&listeners(config), bans.exempt.as_slice())?;
            due.extend(
                bans.listed
                    .symmetric_difference(&followed.fleet.bans.listed),
            );
            *followed = config.clone();
        }
        for network in due {
            let left = match stored.get(&network).map(|ban| ban.until) {
                _ if bans.listed.contains(&network) => Duration::MAX,
                Some(None) => Duration::MAX,
                Some(Some(end)) => {
                    Duration::try_from_secs_f64(end as f64 - clock::exact()).unwrap_or_default()
                }
                None => Duration::ZERO,
            };
            filter.set_ban(network, left)?;
        }
        Ok(filter)
    }
}

fn listeners(config: &Config) -> Vec<Listener> {
    let server = &config.server;
    // No ban holds for ACME's validators, and only Envoy can tell their requests.
    let http = server.http.filter(|_| config.acme.is_none());
    let tcp = [http, server.https].map(|at| at.map(Listener::Tcp));
    let quic = server.https.filter(|_| server.http3).map(Listener::Udp);
    tcp.into_iter().chain([quic]).flatten().collect()
}
