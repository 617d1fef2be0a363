//! Divides the bans between two filters, so that one more ban does not make Envoy load 100,000.

use std::collections::BTreeMap;

use ipnet::IpNet;
use redan_config::networks::{self, Networks};
use redan_translate::bans::FOREVER;

/// Envoy loads this many in about 20 ms.
const MAX_RECENT: usize = 1000;
/// Each end is an expression for Envoy to compile, and a lookup for a banned client.
const MAX_ENDS: usize = 256;
/// Standalone ECDS has a stream for each filter, and the large one arrives later.
const OVERLAP_SECS: u64 = 30;
/// How often, at most, the settled bans are made anew to get rid of ended ones.
const TIDY_SECS: u64 = 60;

/// Each network with the second at which its ban ends.
pub type Ends = BTreeMap<IpNet, u64>;

/// The networks by the second from which Envoy lets them in again.
pub type Rules = BTreeMap<u64, Vec<IpNet>>;

#[derive(Default)]
pub struct Tiers {
    wanted: Ends,
    settled: Ends,
    settled_at: u64,
    /// The settled ends were rounded up.
    is_rounded: bool,
    /// What `settled` lacks, and for a while what has just moved there.
    recent: Ends,
    /// Only new settled rules can take a ban back.
    must_settle: bool,
    /// What the recent filter was last made from.
    published: Option<Ends>,
}

impl Tiers {
    pub fn set(&mut self, network: IpNet, end: Option<u64>, now: u64) {
        let settled = self.settled.get(&network).copied().unwrap_or(0);
        self.must_settle |= settled > end.unwrap_or(0).max(now);
        match end {
            Some(end) => self.wanted.insert(network, end),
            None => self.wanted.remove(&network),
        };
        match end.filter(|end| *end != settled) {
            Some(end) => self.recent.insert(network, end),
            None => self.recent.remove(&network),
        };
    }

    /// For when the exempt networks have changed.
    pub fn start_over(&mut self) {
        (self.must_settle, self.published) = (!self.settled.is_empty(), None);
    }

    /// The rules of the settled filter and of the recent one, each if it has to change.
    pub fn take_changes(&mut self, exempt: &Networks, now: u64) -> [Option<Rules>; 2] {
        let is_first = self.published.is_none() && self.settled.is_empty();
        let mut settled = is_first.then(Rules::new);
        let is_overlapping = now < self.settled_at + OVERLAP_SECS;
        let is_new = |network: &IpNet, end: &u64| self.settled.get(network) != Some(end);
        self.recent
            .retain(|network, end| *end > now && (is_overlapping || is_new(network, end)));
        let new = self
            .recent
            .iter()
            .filter(|(network, end)| is_new(network, end));
        if new.count() > MAX_RECENT || self.must_settle || self.is_untidy(now) {
            self.wanted.retain(|_, end| *end > now);
            let before = self.published.clone().unwrap_or_default();
            (self.recent)
                .retain(|network, end| before.contains_key(network) && is_new(network, end));
            (self.settled, self.settled_at, self.must_settle) = (self.wanted.clone(), now, false);
            self.is_rounded = has_many_ends(&self.settled);
            settled = Some(rules(&self.settled, exempt, now));
        }
        let has_changed = self.published.as_ref() != Some(&self.recent);
        let recent =
            has_changed.then(|| rules(self.published.insert(self.recent.clone()), exempt, now));
        [settled, recent]
    }

    fn is_untidy(&self, now: u64) -> bool {
        if now < self.settled_at + TIDY_SECS {
            return false;
        }
        let ended = self.settled.values().filter(|end| **end <= now).count();
        ended
            > if self.is_rounded {
                0
            } else {
                self.settled.len() / 4
            }
    }
}

fn has_many_ends(bans: &Ends) -> bool {
    std::collections::BTreeSet::from_iter(bans.values()).len() > MAX_ENDS
}

/// With many different ends, each is put off by up to a sixteenth of the time that is left.
pub fn rules(bans: &Ends, exempt: &Networks, now: u64) -> Rules {
    let (mut rules, rounds) = (Rules::new(), has_many_ends(bans));
    for (&network, &end) in bans {
        let step = match rounds && end != FOREVER {
            true => 1 << (end.saturating_sub(now) / 16).max(1).ilog2(),
            false => 1,
        };
        let group = rules.entry(end.next_multiple_of(step)).or_default();
        networks::proper(network)
            .into_iter()
            .for_each(|part| exempt.carve(part, group));
    }
    rules.retain(|_, networks| !networks.is_empty());
    rules
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    fn address(number: u32) -> IpNet {
        IpNet::from(std::net::IpAddr::V4(Ipv4Addr::from(number)))
    }

    fn sizes(tiers: &mut Tiers, now: u64) -> [Option<usize>; 2] {
        let changes = tiers.take_changes(&Networks::default(), now);
        changes.map(|rules| Some(rules?.values().map(Vec::len).sum()))
    }

    #[test]
    fn one_more_ban_leaves_the_long_list_alone_and_no_ban_is_ever_in_neither() {
        let mut tiers = Tiers::default();
        tiers.set(address(0), Some(FOREVER), 100);
        assert_eq!(sizes(&mut tiers, 100), [Some(0), Some(1)]);
        (1..5000).for_each(|n| tiers.set(address(n), Some(FOREVER), 100));
        assert_eq!(sizes(&mut tiers, 100), [Some(5000), None]);
        tiers.set(address(9000), Some(200), 101);
        assert_eq!(sizes(&mut tiers, 101), [None, Some(2)]);
        assert_eq!(sizes(&mut tiers, 140), [None, Some(1)]);
        assert_eq!(sizes(&mut tiers, 199), [None, None]);
        assert_eq!(sizes(&mut tiers, 200), [None, Some(0)]);
        tiers.set(address(7), None, 201);
        assert_eq!(sizes(&mut tiers, 201), [Some(4999), None]);
    }

    #[test]
    fn many_ends_are_rounded_up_by_a_sixteenth_at_most() {
        let now = 1_800_000_000;
        let bans = Ends::from_iter((1..20_000).map(|n| (address(n), now + 7 * u64::from(n))));
        let rules = rules(&bans, &Networks::default(), now);
        assert!(rules.len() <= MAX_ENDS, "{}", rules.len());
        for (rounded, networks) in rules {
            for end in networks.iter().map(|network| bans[network]) {
                assert!((end..=end + (end - now) / 16).contains(&rounded));
            }
        }
    }
}
