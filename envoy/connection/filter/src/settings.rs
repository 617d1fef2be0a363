//! The filter's configuration, which always travels with the module that reads it.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub transport: Transport,
    pub total: Option<u32>,
    pub per_client: Option<u32>,
    pub ipv6_prefix: u8,
    /// Peers that carry many clients, and so count towards the total alone.
    pub exempt: Vec<Network>,
}

/// Each has counts of its own. A QUIC connection opens before its address is proven, so forged
/// packets could otherwise use up what a client may have over TCP.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Transport {
    Tcp,
    Quic,
}

impl Transport {
    pub fn name(self) -> &'static str {
        match self {
            Self::Tcp => "tcp",
            Self::Quic => "quic",
        }
    }
}

/// An address with its host bits cleared. IPv4 lies where IPv6 maps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Network {
    pub(crate) bits: u128,
    pub(crate) length: u8,
}

impl Network {
    pub fn new(address: IpAddr, prefix: u8) -> Self {
        match address {
            IpAddr::V4(v4) => Self::masked(v4.to_ipv6_mapped().into(), 96 + prefix.min(32)),
            IpAddr::V6(v6) => Self::masked(v6.into(), prefix.min(128)),
        }
    }

    fn masked(bits: u128, length: u8) -> Self {
        let host = u128::MAX.checked_shr(length.into()).unwrap_or(0);
        let bits = bits & !host;
        Self { bits, length }
    }

    fn contains(self, address: IpAddr) -> bool {
        Self::masked(Self::new(address, 128).bits, self.length) == self
    }
}

impl Settings {
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).unwrap_or_default()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }

    /// The addresses that count as one client with this one, unless it is exempt.
    pub(crate) fn client(&self, address: IpAddr) -> Option<Network> {
        if self.exempt.iter().any(|network| network.contains(address)) {
            return None;
        }
        Some(match address.to_canonical() {
            v4 @ IpAddr::V4(_) => Network::new(v4, 32),
            v6 => Network::new(v6, self.ipv6_prefix),
        })
    }
}
