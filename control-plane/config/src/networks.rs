//! Addresses and networks, as people write them and as sets.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

pub const EXAMPLES: &str = "write it like \"10.0.0.0/8\", \"192.0.2.7\" or \"2001:db8::/32\"";

/// Where IPv6 has the IPv4 addresses.
const MAPPED: IpNet = IpNet::V6(Ipv6Net::new_assert(
    Ipv4Addr::UNSPECIFIED.to_ipv6_mapped(),
    96,
));

/// An address or a network, as it is written.
pub fn parse(text: &str) -> Result<IpNet, String> {
    let text = text.trim();
    let single = text.parse::<IpAddr>().map(IpNet::from);
    (single.or_else(|_| text.parse()))
        .map_err(|_| format!("`{text:.100}` is not an address or a network"))
}

/// The one spelling of a network. Logs of dual-stack servers show `192.0.2.7` as
/// `::ffff:192.0.2.7`, and lists are made from logs.
pub fn canonical(network: IpNet) -> IpNet {
    let IpNet::V6(v6) = network else {
        return network.trunc();
    };
    match (v6.addr().to_ipv4_mapped(), v6.prefix_len().checked_sub(96)) {
        (Some(address), Some(length)) => Ipv4Net::new_assert(address, length).trunc().into(),
        _ => network.trunc(),
    }
}

/// The parts of a network that are no other spelling of IPv4 addresses, as some of `::/8` are.
pub fn proper(network: IpNet) -> Vec<IpNet> {
    let mut parts = Vec::new();
    Networks(vec![MAPPED]).carve(network, &mut parts);
    parts
}

/// A single address has no `/32`.
pub fn shown(network: IpNet) -> String {
    match network.prefix_len() == network.max_prefix_len() {
        true => network.addr().to_string(),
        false => network.to_string(),
    }
}

/// What makes one client: an IPv4 address, or so many leading bits of an IPv6 address.
pub fn client(address: IpAddr, ipv6_prefix: u8) -> IpNet {
    match address.to_canonical() {
        v4 @ IpAddr::V4(_) => v4.into(),
        v6 => IpNet::new(v6, ipv6_prefix).map_or(v6.into(), |network| network.trunc()),
    }
}

/// A line that is not an entry of a list.
pub struct BadLine<'a> {
    /// From 1.
    pub number: usize,
    pub text: &'a str,
    pub cause: String,
}

/// One address or network on each line. `#` and `;` start a comment.
pub fn parse_list(text: &str) -> Result<Vec<IpNet>, BadLine<'_>> {
    let lines = (1..).zip(text.lines());
    let entries = lines.filter_map(|(number, text)| {
        let entry = text.split(['#', ';']).next().unwrap_or_default().trim();
        let bad = |cause| BadLine {
            number,
            text,
            cause,
        };
        // Lists of bogons have this line, and do not mean all of IPv4 by it.
        (!entry.is_empty() && parse(entry) != Ok(MAPPED))
            .then(|| parse(entry).map(canonical).map_err(bad))
    });
    entries.collect()
}

/// Sorted, and without overlap.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Networks(Vec<IpNet>);

impl FromIterator<IpNet> for Networks {
    fn from_iter<T: IntoIterator<Item = IpNet>>(networks: T) -> Self {
        Self(IpNet::aggregate(
            &networks.into_iter().map(canonical).collect(),
        ))
    }
}

impl Networks {
    pub fn as_slice(&self) -> &[IpNet] {
        &self.0
    }

    pub fn covers(&self, network: IpNet) -> bool {
        let after = self.0.partition_point(|own| own.addr() <= network.addr());
        self.0[..after]
            .last()
            .is_some_and(|own| own.contains(&network))
    }

    /// Adds to `rest` the parts of `network` that are outside this set.
    pub fn carve(&self, network: IpNet, rest: &mut Vec<IpNet>) {
        if self.covers(network) {
            return;
        }
        let next = self.0.partition_point(|own| own.addr() < network.addr());
        match self.0.get(next).is_some_and(|own| network.contains(own)) {
            false => rest.push(network),
            true => (network
                .subnets(network.prefix_len() + 1)
                .into_iter()
                .flatten())
            .for_each(|half| self.carve(half, rest)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(text: &str) -> Vec<IpNet> {
        parse_list(text).ok().unwrap()
    }

    #[test]
    fn a_list_as_it_is_published_equals_a_clean_one() {
        let saved = "; by us\r\n\r\n 10.1.2.3/8 ; why\r\n::FFFF:192.0.2.7\t# x\r\n2001:DB8::1";
        assert_eq!(list(saved), list("10.0.0.0/8\n192.0.2.7\n2001:db8::1\n"));
        let bad = parse_list("# a\n10.0.0.1\n10.0.0.2 10.0.0.3\n")
            .err()
            .unwrap();
        assert_eq!((bad.number, bad.text), (3, "10.0.0.2 10.0.0.3"));
    }

    #[test]
    fn carving_leaves_exactly_the_addresses_outside() {
        let holes = list("10.0.0.0\n10.0.0.77\n10.0.0.128/27\n10.0.1.0/24\n2001:db8::/32");
        let set = Networks::from_iter(holes.clone());
        for whole in list("10.0.0.0/23\n10.0.0.64/26\n10.0.0.130\n10.0.0.77") {
            let mut rest = Vec::new();
            set.carve(whole, &mut rest);
            for address in parse("10.0.0.0/22").unwrap().hosts() {
                let count = |all: &[IpNet]| all.iter().filter(|n| n.contains(&address)).count();
                let is_left = whole.contains(&address) && count(&holes) == 0;
                assert_eq!(count(&rest), usize::from(is_left), "{address} of {whole}");
            }
        }
    }
}
