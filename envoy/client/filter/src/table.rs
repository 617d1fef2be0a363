//! The tags of every address, for one binary search.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

/// Divides all addresses into runs with equal tags. IPv4 lies where IPv6 maps it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Table {
    starts: Vec<u128>,
    /// For each run, its place in `sets`.
    runs: Vec<u32>,
    /// Tags in order, joined by commas.
    sets: Vec<String>,
}

impl Table {
    /// Empty if the address has none.
    pub fn tags(&self, address: IpAddr) -> &str {
        let after = self
            .starts
            .partition_point(|start| *start <= number(address));
        let set = after.checked_sub(1).and_then(|run| self.runs.get(run));
        (set.and_then(|set| self.sets.get(*set as usize))).map_or("", String::as_str)
    }
}

fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(v4) => v4.to_ipv6_mapped().into(),
        IpAddr::V6(v6) => v6.into(),
    }
}

#[derive(Clone, Copy)]
pub struct Tag(usize);

#[derive(Default)]
pub struct Builder {
    numbers: BTreeMap<String, usize>,
    /// For each tag, its name and its ranges, with both ends.
    tags: Vec<(String, Vec<(u128, u128)>)>,
}

impl Builder {
    pub fn tag(&mut self, name: &str) -> Tag {
        Tag(*self.numbers.entry(name.to_owned()).or_insert_with(|| {
            self.tags.push((name.to_owned(), Vec::new()));
            self.tags.len() - 1
        }))
    }

    pub fn tags(&self) -> impl Iterator<Item = &str> {
        self.numbers.keys().map(String::as_str)
    }

    pub fn add(&mut self, address: IpAddr, prefix: u8, tag: Tag) {
        let prefix = u32::from(prefix) + if address.is_ipv4() { 96 } else { 0 };
        let hosts = u128::MAX.checked_shr(prefix).unwrap_or(0);
        let (first, last) = (number(address) & !hosts, number(address) | hosts);
        let Some((_, ranges)) = self.tags.get_mut(tag.0) else {
            return;
        };
        // A database lists its networks in order, and most are in their neighbour's country.
        match ranges.last_mut() {
            Some((_, end)) if end.checked_add(1) == Some(first) => *end = last,
            _ => ranges.push((first, last)),
        }
    }

    pub fn finish(self) -> Table {
        let mut edges = Vec::new();
        for (name, ranges) in &self.tags {
            for (first, last) in ranges {
                edges.push((*first, name.as_str(), 1));
                edges.extend(last.checked_add(1).map(|after| (after, name.as_str(), -1)));
            }
        }
        edges.sort_unstable_by_key(|(at, ..)| *at);
        let (mut table, mut sets) = (Table::default(), BTreeMap::new());
        let mut open = BTreeMap::<&str, i64>::new();
        for at_one_address in edges.chunk_by(|a, b| a.0 == b.0) {
            let mut start = 0;
            for &(at, name, step) in at_one_address {
                *open.entry(name).or_default() += step;
                start = at;
            }
            open.retain(|_, count| *count > 0);
            let joined = Vec::from_iter(open.keys().copied()).join(",");
            let set = *sets.entry(joined).or_insert_with_key(|joined: &String| {
                table.sets.push(joined.clone());
                table.sets.len() as u32 - 1
            });
            if table.runs.last() != Some(&set) {
                table.starts.push(start);
                table.runs.push(set);
            }
        }
        table
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::net::Ipv4Addr;

    use super::*;

    #[test]
    fn every_address_has_the_tags_of_the_networks_that_hold_it() {
        let mut seed = 7_u32;
        let mut next = |below: u32| {
            seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            (seed >> 16) % below
        };
        for _ in 0..50 {
            let names = ["b", "a", "c"];
            let networks =
                Vec::from_iter((0..12).map(|_| (next(256), next(6), names[next(3) as usize])));
            let mut builder = Builder::default();
            for &(address, bits, name) in &networks {
                let tag = builder.tag(name);
                builder.add(Ipv4Addr::from(address).into(), 32 - bits as u8, tag);
            }
            let table = builder.finish();
            for address in 0..300 {
                let holding = networks
                    .iter()
                    .filter(|(own, bits, _)| own >> bits == address >> bits);
                let expected = Vec::from_iter(BTreeSet::from_iter(holding.map(|n| n.2))).join(",");
                let v4 = Ipv4Addr::from(address);
                assert_eq!(table.tags(v4.into()), expected);
                assert_eq!(table.tags(v4.to_ipv6_mapped().into()), expected);
            }
        }
    }

    #[test]
    fn the_last_address_can_have_a_tag() {
        let mut builder = Builder::default();
        let tag = builder.tag("top");
        builder.add("ff00::".parse().unwrap(), 8, tag);
        let table = builder.finish();
        let tags = [u128::MAX, 1].map(|address| table.tags(IpAddr::V6(address.into())));
        assert_eq!(tags, ["top", ""]);
    }
}
