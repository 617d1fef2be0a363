//! The rules in force on both ports.

use std::net::SocketAddr;

use redan_config::ports::PortPolicy;
use redan_config::{AccessFiles, Inputs, PortAccess, Process};
use tokio::sync::watch;

pub struct PortPolicies {
    pub xds: watch::Sender<PortPolicy>,
    pub admin: watch::Sender<PortPolicy>,
    files: AccessFiles,
    /// Where the ports are bound, which a reload cannot change.
    process: Process,
}

impl PortPolicies {
    pub fn new(access: &PortAccess, process: Process) -> Self {
        Self {
            xds: watch::Sender::new(access.xds.clone()),
            admin: watch::Sender::new(access.admin.clone()),
            files: access.files.clone(),
            process,
        }
    }

    /// A file that moves a port to loopback may drop its authentication, but the port moves only
    /// at the next start.
    pub fn apply(&mut self, access: &PortAccess) -> anyhow::Result<()> {
        check(&access.xds, self.process.xds)?;
        check(&access.admin, self.process.admin)?;
        self.xds.send_replace(access.xds.clone());
        self.admin.send_replace(access.admin.clone());
        self.files = access.files.clone();
        Ok(())
    }

    /// Reads the certificates and the token of the last good configuration again, so that a fault
    /// in a rule file cannot make them expire.
    pub fn reread(&self, inputs: &mut Inputs) -> Option<PortAccess> {
        self.files.reread(inputs)
    }
}

fn check(policy: &PortPolicy, bound: Option<SocketAddr>) -> anyhow::Result<()> {
    match bound {
        Some(address) if policy.is_open() && !address.ip().is_loopback() => anyhow::bail!(
            "the {} port stays on {address} until redan restarts, so it must keep its \
             authentication; restart redan to apply this file",
            policy.port
        ),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use redan_config::Config;

    #[test]
    fn a_port_that_is_bound_off_loopback_cannot_lose_its_authentication() {
        let text = "[server]\nlisten_http = '127.0.0.1:8080'\n[upstreams]\napp = ':3000'\n\
            [[route]]\npath = '/'\nupstream = 'app'";
        let open = Config::from_text(text).unwrap().access;
        for (address, allowed) in [("127.0.0.1:1", true), ("0.0.0.0:1", false)] {
            let bound = address.parse().ok();
            for (xds, admin) in [(bound, None), (None, bound)] {
                let process = Process {
                    xds,
                    admin,
                    ..Process::default()
                };
                assert_eq!(
                    PortPolicies::new(&open, process).apply(&open).is_ok(),
                    allowed
                );
            }
        }
    }
}
