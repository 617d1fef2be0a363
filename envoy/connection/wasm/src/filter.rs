//! One worker's configurations and connections.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;

use redan_connections_core::{Ledger, Limit, Seat, Settings, Shared};
use redan_filter_support::{Error, Metric, Property, fill_random, plugin_configuration, shared};

pub enum Verdict {
    Admit,
    Refuse,
}

#[derive(Default)]
pub struct Filter {
    /// A reload adds one. The old one goes with its last connection.
    roots: BTreeMap<u32, Rc<Root>>,
    connections: BTreeMap<u32, (Rc<Root>, Option<Seat>)>,
}

struct Root {
    settings: Settings,
    ledger: Ledger<SharedData>,
    open: Metric,
    over_total: Metric,
    over_per_client: Metric,
}

impl Filter {
    pub fn configure(&mut self, id: u32, size: usize) -> Option<()> {
        let settings = Settings::decode(&plugin_configuration(size).ok()?)?;
        let mut random = [0; 16];
        fill_random(&mut random).ok()?;
        let transport = ("transport", settings.transport.name());
        let refused = |limit| {
            let labels = [("limit", limit), transport];
            Metric::new("redan_connections_refused_total", &labels)
        };
        let root = Root {
            settings,
            ledger: Ledger::open(SharedData, random),
            open: Metric::new("redan_connections_open", &[transport]),
            over_total: refused("max_connections"),
            over_per_client: refused("max_connections_per_ip"),
        };
        for metric in [&root.open, &root.over_total, &root.over_per_client] {
            metric.define();
        }
        self.roots.insert(id, Rc::new(root));
        Some(())
    }

    pub fn create(&mut self, id: u32, root: u32) {
        if let Some(root) = self.roots.get(&root) {
            self.connections.insert(id, (root.clone(), None));
        }
    }

    pub fn open(&mut self, id: u32) -> Verdict {
        let Some((root, seat)) = self.connections.get_mut(&id) else {
            return Verdict::Refuse;
        };
        match root.ledger.admit(&root.settings, peer()) {
            Ok(taken) => {
                *seat = Some(taken);
                root.open.increment();
                return Verdict::Admit;
            }
            Err(Limit::Total) => root.over_total.increment(),
            Err(Limit::PerClient) => root.over_per_client.increment(),
        }
        Verdict::Refuse
    }

    pub fn delete(&mut self, id: u32) {
        self.roots.remove(&id);
        if let Some((root, Some(seat))) = self.connections.remove(&id) {
            root.ledger.release(seat);
            root.open.add(-1);
        }
    }
}

/// The socket's address, or the one that the PROXY protocol gave.
fn peer() -> Option<IpAddr> {
    let text = String::from_utf8(Property::SOURCE_ADDRESS.get()?).ok()?;
    Some(text.parse::<SocketAddr>().ok()?.ip())
}

struct SharedData;

impl Shared for SharedData {
    /// Each mismatch is another worker's success, so the loop ends. Giving up would leak a count.
    fn update(&self, key: &str, mut change: impl FnMut(&[u8]) -> Option<Vec<u8>>) -> bool {
        while let Ok((value, cas)) = shared::get(key.as_bytes())
            && let Some(changed) = change(&value)
        {
            match shared::set(key.as_bytes(), &changed, cas) {
                Err(Error::CasMismatch) => {}
                outcome => return outcome.is_ok(),
            }
        }
        false
    }
}
