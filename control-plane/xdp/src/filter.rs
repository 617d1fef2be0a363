//! Loads the program, fills its maps, and attaches it.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::net::Ipv6Addr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use aya::Ebpf;
use aya::maps::{LpmTrie, MapData, MapError, PerCpuArray};
use aya::programs::links::FdLink;
use aya::programs::{Xdp, XdpMode};
use aya::util::KernelVersion;
use ipnet::{IpNet, Ipv4Net};
use rustix::thread::{CapabilitySet, capabilities};
use rustix::time::{ClockId, clock_gettime};

use crate::Listener;
use crate::program::{self, Key, KeyData, key};

type Trie = LpmTrie<MapData, KeyData, u64>;

/// The kernel takes the program off when the last descriptor of its link closes, so also when this
/// process is killed.
pub struct Filter {
    ebpf: Ebpf,
    /// With its interface's index.
    link: Option<(FdLink, String)>,
    listeners: Trie,
    bans: Trie,
    exempt: Trie,
    dropped: PerCpuArray<MapData, u64>,
}

impl Filter {
    pub fn load(max_entries: usize) -> Result<Self> {
        let held = capabilities(None)?.effective;
        let needed = [
            ("CAP_BPF", CapabilitySet::BPF | CapabilitySet::SYS_ADMIN),
            ("CAP_NET_ADMIN", CapabilitySet::NET_ADMIN),
        ];
        let missing = Vec::from_iter(
            needed
                .iter()
                .filter(|own| !held.intersects(own.1))
                .map(|own| own.0),
        );
        ensure!(
            missing.is_empty(),
            "this process lacks {}",
            missing.join(" and ")
        );
        ensure!(
            KernelVersion::current()? >= KernelVersion::new(5, 18, 0),
            "it needs Linux 5.18"
        );

        let mut ebpf = Ebpf::load(&program::object(max_entries.try_into()?)?)
            .context("a sandbox may forbid the system call `bpf`")?;
        xdp(&mut ebpf)?.load()?;
        let mut map = |name| ebpf.take_map(name).context("a map is missing");
        Ok(Self {
            listeners: map(program::LISTENERS)?.try_into()?,
            bans: map(program::BANS)?.try_into()?,
            exempt: map(program::EXEMPT)?.try_into()?,
            dropped: map(program::DROPPED)?.try_into()?,
            link: None,
            ebpf,
        })
    }

    /// Does nothing while it is attached. An interface that goes takes the program with it.
    pub fn attach(&mut self, interface: &str) -> Result<()> {
        let read = |name| std::fs::read_to_string(format!("/sys/class/net/{interface}/{name}"));
        let index = read("ifindex");
        self.link
            .take_if(|(_, known)| index.as_ref().ok() != Some(known));
        let index = index.context("there is no such interface")?;
        let (kind, ethernet, loopback) = (read("type")?, "1", "772");
        ensure!(
            [ethernet, loopback].contains(&kind.trim()),
            "it is no Ethernet interface"
        );
        if self.link.is_none() {
            let program = xdp(&mut self.ebpf)?;
            // Some drivers refuse programs, such as with jumbo frames, and the kernel then runs it itself.
            let id = (program.attach(interface, XdpMode::default()))
                .or_else(|_| program.attach(interface, XdpMode::Skb))
                .context("it may have another XDP program, which `ip link` shows")?;
            self.link = Some((program.take_link(id)?.try_into()?, index));
        }
        Ok(())
    }

    pub fn set_scope(&mut self, listeners: &[Listener], exempt: &[IpNet]) -> Result<()> {
        let keys = |listener: &Listener| {
            let (transport, at) = match *listener {
                Listener::Tcp(at) => (6, at),
                Listener::Udp(at) => (17, at),
            };
            let mut networks = vec![IpNet::from(at.ip().to_canonical())];
            if at.ip().is_unspecified() {
                networks[0] = IpNet::new_assert(at.ip(), 0);
            }
            networks.extend(
                (at.ip() == Ipv6Addr::UNSPECIFIED).then_some(IpNet::V4(Ipv4Net::default())),
            );
            networks
                .into_iter()
                .map(move |network| key(network, transport, at.port()))
        };
        replace(&mut self.exempt, exempt.iter().map(|&own| key(own, 0, 0)))?;
        replace(&mut self.listeners, listeners.iter().flat_map(keys))
    }

    /// With no time left, the network has no entry, so that a wider one counts.
    pub fn set_ban(&mut self, network: IpNet, left: Duration) -> Result<()> {
        let key = key(network, 0, 0);
        if left.is_zero() {
            return match self.bans.remove(&key) {
                Err(MapError::SyscallError(error))
                    if error.io_error.kind() == ErrorKind::NotFound =>
                {
                    Ok(())
                }
                outcome => Ok(outcome?),
            };
        }
        let end = Duration::try_from(clock_gettime(ClockId::Boottime))?.saturating_add(left);
        Ok((self.bans).insert(&key, u64::try_from(end.as_nanos()).unwrap_or(u64::MAX), 0)?)
    }

    /// In packets.
    pub fn dropped(&self) -> u64 {
        (self.dropped.get(&0, 0)).map_or(0, |by_cpu| by_cpu.iter().sum())
    }
}

fn xdp(ebpf: &mut Ebpf) -> Result<&mut Xdp> {
    let program = ebpf.program_mut(program::NAME);
    Ok(program.context("the program is missing")?.try_into()?)
}

/// What stays is there throughout.
fn replace(trie: &mut Trie, keys: impl Iterator<Item = Key>) -> Result<()> {
    let mut kept = BTreeSet::new();
    for key in keys {
        trie.insert(&key, 0, 0)?;
        kept.insert((key.prefix_len(), key.data()));
    }
    for key in trie.keys().collect::<Result<Vec<_>, _>>()? {
        if !kept.contains(&(key.prefix_len(), key.data())) {
            trie.remove(&key)?;
        }
    }
    Ok(())
}
