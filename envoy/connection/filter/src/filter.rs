//! The callbacks: a connection is counted when it opens, and no longer when it closes.

use std::sync::Arc;

use redan_filter_api::{
    Attribute, Connection, Context, Family, Metric, NetworkFilter, Plugin, Runtime,
};

use crate::ledger::{Ledger, Limit, Permit};
use crate::settings::Settings;

redan_filter_api::families! {
    OPEN = "redan_connections_open" by "transport";
    REFUSED = "redan_connections_refused_total" by "limit", "transport";
}

pub struct Limits {
    settings: Arc<Settings>,
    ledger: Ledger,
    open: Metric,
    over_total: Metric,
    over_per_client: Metric,
}

impl Plugin for Limits {
    type Config = Settings;
    type Worker = ();
    type Message = ();

    const METRICS: &[Family] = FAMILIES;

    fn configure(_: &impl Runtime, configuration: &[u8]) -> Option<Settings> {
        Settings::decode(configuration)
    }

    fn start(host: &impl Runtime, settings: Arc<Settings>, (): &mut ()) -> Option<Self> {
        let mut random = [0; 16];
        host.fill_random(&mut random).ok()?;
        let transport = settings.transport.name();
        let refused = |limit| REFUSED.series(&[limit, transport]).defined(host);
        Some(Self {
            settings,
            ledger: Ledger::open(host, random),
            open: OPEN.series(&[transport]).defined(host),
            over_total: refused("max_connections"),
            over_per_client: refused("max_connections_per_ip"),
        })
    }
}

/// A connection that was admitted.
pub struct Filter(Permit);

impl NetworkFilter for Filter {
    type Plugin = Limits;

    fn on_new_connection(
        cx: &mut Context<'_, Limits>,
        connection: &impl Connection,
    ) -> Option<Self> {
        let limits = &*cx.plugin;
        // The socket's address, or the one that the PROXY protocol gave.
        let peer = (connection.address(Attribute::SourceAddress)).map(|peer| peer.ip());
        let permit = limits.ledger.admit(connection, &limits.settings, peer);
        let metric = match permit {
            Ok(_) => &limits.open,
            Err(Limit::Total) => &limits.over_total,
            Err(Limit::PerClient) => &limits.over_per_client,
        };
        metric.increment(connection);
        permit.ok().map(Self)
    }

    fn on_close(self, cx: &mut Context<'_, Limits>, host: &impl Runtime) {
        self.0.release(host);
        cx.plugin.open.add(host, -1);
    }
}
