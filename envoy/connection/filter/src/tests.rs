use std::net::{IpAddr, Ipv4Addr};

use redan_filter_api::MemoryStore;

use crate::ledger::{Ledger, Limit};
use crate::settings::{Network, Settings, Transport};

fn one_each() -> Settings {
    Settings {
        transport: Transport::Tcp,
        total: None,
        per_client: Some(1),
        ipv6_prefix: 64,
        exempt: vec![Network::new([10, 0, 0, 0].into(), 8)],
    }
}

fn peer(text: &str) -> Option<IpAddr> {
    Some(text.parse().unwrap())
}

#[test]
fn addresses_count_as_one_client_by_prefix_in_every_worker() {
    for (first, second, ipv6_prefix, refused) in [
        ("192.0.2.1", "192.0.2.1", 64, true),
        ("192.0.2.1", "192.0.2.2", 1, false),
        ("192.0.2.1", "::ffff:192.0.2.1", 64, true),
        ("::ffff:192.0.2.1", "::ffff:192.0.2.2", 64, false),
        ("2001:db8::1", "2001:db8::ffff:0:0:2", 64, true),
        ("2001:db8::1", "2001:db8:0:1::1", 64, false),
        ("2001:db8::1", "2001:db8:0:1::1", 63, true),
        ("2001:db8::1", "2001:db8::2", 128, false),
        ("10.1.2.3", "10.1.2.3", 64, false),
        ("::ffff:10.1.2.3", "::ffff:10.1.2.3", 64, false),
    ] {
        let memory = MemoryStore::default();
        let [one, other] = [1, 2].map(|random| Ledger::open(&memory, [random; 16]));
        let settings = Settings {
            ipv6_prefix,
            ..one_each()
        };
        let _permit = one.admit(&memory, &settings, peer(first)).unwrap();
        let outcome = other.admit(&memory, &settings, peer(second));
        assert_eq!(outcome.is_err(), refused, "{first} and {second}");
    }
}

#[test]
fn a_refusal_by_the_total_costs_the_client_nothing() {
    let memory = MemoryStore::default();
    let ledger = Ledger::open(&memory, [0; 16]);
    let settings = Settings {
        total: Some(1),
        ..one_each()
    };
    let proxy = ledger.admit(&memory, &settings, peer("10.0.0.1")).unwrap();
    let client = || ledger.admit(&memory, &settings, peer("192.0.2.1")).err();
    assert_eq!(client(), Some(Limit::Total));
    proxy.release(&memory);
    assert_eq!(client(), None);
    assert_eq!(client(), Some(Limit::PerClient));
}

#[test]
fn more_clients_than_buckets_stay_apart_and_leave_nothing_behind() {
    let memory = MemoryStore::default();
    let (ledger, settings) = (Ledger::open(&memory, [7; 16]), one_each());
    let admit = |n: u32| ledger.admit(&memory, &settings, Some(Ipv4Addr::from(n).into()));
    let permits: Vec<_> = (0..20_000).map(|n| admit(n).unwrap()).collect();
    assert!((0..20_000).all(|n| admit(n).is_err()));
    permits
        .into_iter()
        .for_each(|permit| permit.release(&memory));

    let values = memory.values();
    assert!(values.len() <= 4096 + 2);
    assert_eq!(values.iter().map(Vec::len).sum::<usize>(), 16);
}
