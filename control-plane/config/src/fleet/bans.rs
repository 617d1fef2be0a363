//! `[bans]` and `[reputation]`.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::Path;

use ipnet::IpNet;

use crate::diagnostic::{Fault, at};
use crate::key_path::KeyPath;
use crate::networks::Networks;
use crate::{Inputs, Server, TrustedProxies, network_lists, schema};

/// For the block lists together, and again for the bans in the store.
pub const MAX_BANS: usize = 250_000;

const YEAR: u32 = 365 * 86_400;

pub struct Bans {
    pub listed: BTreeSet<IpNet>,
    /// The allow list and all proxies.
    pub exempt: Networks,
    pub xdp_interface: Option<String>,
}

pub struct Reputation {
    pub half_life_secs: u32,
    pub ban_above: Option<u32>,
    pub ban_secs: u32,
    /// The peers that may name another address as the client.
    pub proxies: Networks,
    /// Without that, a client of someone else's Envoy may be a proxy for all we know.
    pub lists_proxies: bool,
    pub count_cross_site: bool,
    pub update_secs: u32,
}

impl Bans {
    /// Whether a block list keeps this client out.
    pub fn lists(&self, client: IpAddr) -> bool {
        self.could_cover(client.to_canonical().into())
            .any(|network| self.listed.contains(&network))
    }

    /// The entries that would keep all of a network out: itself and each wider one, unless it is exempt.
    pub fn could_cover(&self, network: IpNet) -> impl Iterator<Item = IpNet> {
        let own = Some(network).filter(|own| !self.exempt.covers(*own));
        std::iter::successors(own, IpNet::supernet)
    }

    pub(super) fn validate(
        file: &schema::File,
        server: &Server,
        folder: &Path,
        inputs: &mut Inputs,
    ) -> Result<Self, Fault> {
        let mut listed = BTreeSet::new();
        for (index, path) in file.bans.list_paths.iter().enumerate() {
            let place = at!["bans", "list_paths", index];
            let entries = network_lists::read_list(path, place.clone(), folder, inputs)?;
            if let Some(all) = entries.iter().find(|entry| entry.prefix_len() == 0) {
                return Err(Fault::new(
                    place,
                    format!("this list bans everyone, with `{all}`"),
                ));
            }
            listed.extend(entries);
            if listed.len() > MAX_BANS {
                let message = format!("the block lists have more than {MAX_BANS} entries");
                return Err(Fault::new(place, message));
            }
        }
        let allowed = network_lists::parse_all(&file.bans.allow, &["bans".into(), "allow".into()])?;
        Ok(Self {
            listed,
            xdp_interface: xdp_interface(file, server)?,
            exempt: allowed.into_iter().chain(proxies(file, server)?).collect(),
        })
    }
}

fn xdp_interface(file: &schema::File, server: &Server) -> Result<Option<String>, Fault> {
    let Some(name) = file.bans.xdp_interface.as_deref().map(str::trim) else {
        return Ok(None);
    };
    let fault = |message| Fault::new(at!["bans", "xdp_interface"], message);
    let is_part = |byte: u8| byte.is_ascii_graphic() && !b"/:".contains(&byte);
    if !(1..=15).contains(&name.len()) || !name.bytes().all(is_part) {
        Err(fault("this is no interface's name").help("`ip link` lists them, such as `eth0`"))
    } else if !file.is_gateway() {
        Err(fault(
            "`xdp_interface` needs a gateway, and this file has no listeners",
        ))
    } else if matches!(server.trusted_proxies, TrustedProxies::Hops(_)) {
        Err(
            fault("all packets come from your proxies, which a block list could shut out")
                .help("list their networks in `trusted_proxies`, in place of their number"),
        )
    } else {
        Ok(Some(name.to_owned()))
    }
}

fn proxies(file: &schema::File, server: &Server) -> Result<Vec<IpNet>, Fault> {
    let written = file.reputation.as_ref().and_then(|r| r.proxies.as_deref());
    let place = at!["reputation", "proxies"];
    let mut proxies = network_lists::parse_all(written.unwrap_or_default(), &place)?;
    if let Some(all) = proxies.iter().find(|network| network.prefix_len() == 0) {
        return Err(Fault::new(
            place,
            format!("`{all}` lets every client name another"),
        ));
    }
    if let TrustedProxies::Networks(trusted) = &server.trusted_proxies {
        proxies.extend(trusted);
    }
    proxies.extend(server.proxy_protocol.iter().flatten());
    Ok(proxies)
}

impl Reputation {
    pub(super) fn validate(
        file: &schema::File,
        written: &schema::fleet::Reputation,
        server: &Server,
        warnings: &mut Vec<Fault>,
    ) -> Result<Self, Fault> {
        const TABLE: &str = "reputation";
        let by_count = matches!(server.trusted_proxies, TrustedProxies::Hops(_));
        if written.proxies.is_none() && (by_count || !file.is_gateway()) {
            let message = "Redan cannot tell clients from the proxies in front of your Envoys";
            return Err(Fault::new(at![TABLE], message)
                .help("list their networks in `proxies`, or write `proxies = []` for none"));
        }
        let is_last_unseen = by_count && server.proxy_protocol.is_some();
        if written.ban_above.is_some()
            && (is_last_unseen || matches!(server.trusted_proxies, TrustedProxies::Hops(2..)))
        {
            let message = "a client that skips one of these proxies could get any address banned";
            return Err(Fault::new(at![TABLE, "ban_above"], message)
                .help("list their networks in `trusted_proxies`, in place of their number"));
        }
        if written.ban_secs.is_some() && written.ban_above.is_none() {
            return Err(Fault::new(
                at![TABLE, "ban_secs"],
                "`ban_secs` needs `ban_above`",
            ));
        }
        if file.waf_profile.is_empty() {
            warnings.push(Fault::new(
                at![TABLE],
                "there is no WAF profile, so nobody gets a score",
            ));
        }
        let table = KeyPath(at![TABLE]);
        let seconds = |key: &str, value: Option<u32>| table.between(key, value, 1..=YEAR);
        Ok(Self {
            half_life_secs: seconds("half_life_secs", written.half_life_secs)?.unwrap_or(600),
            ban_above: table.between("ban_above", written.ban_above, 1..=1_000_000)?,
            ban_secs: seconds("ban_secs", written.ban_secs)?.unwrap_or(3600),
            proxies: proxies(file, server)?.into_iter().collect(),
            lists_proxies: written.proxies.is_some(),
            count_cross_site: written.count_cross_site,
            update_secs: seconds("update_secs", written.update_secs)?.unwrap_or(2),
        })
    }
}
