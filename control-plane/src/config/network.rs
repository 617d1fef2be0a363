//! Lists of addresses and networks.

use std::net::IpAddr;

use ipnet::IpNet;
use redan_compiler::Step;

use super::diagnostic::Fault;

/// One network for each entry of the list at `place`.
pub(super) fn parse_all(entries: &[String], place: &[Step]) -> Result<Vec<IpNet>, Fault> {
    let parse = |(index, entry): (usize, &String)| {
        let entry = entry.trim();
        let single = entry.parse::<IpAddr>().map(IpNet::from);
        single.or_else(|_| entry.parse()).map_err(|_| {
            let place = [place, &[Step::from(index)]].concat();
            Fault::new(place, format!("`{entry}` is not an address or a network"))
                .help("write it like \"10.0.0.0/8\", \"192.0.2.7\" or \"2001:db8::/32\"")
        })
    };
    entries.iter().enumerate().map(parse).collect()
}
