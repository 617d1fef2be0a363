//! `[origins]`: from lists and MaxMind databases to one table of tags.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::ensure;
use maxminddb::Reader;
use parking_lot::Mutex;
use redan_client_filter::{ASN, Builder, CONTINENT, COUNTRY, Table};
use redan_compiler::Step;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::diagnostic::{Fault, at, suggest};
use crate::{Inputs, network_lists, networks, schema};

/// MaxMind's largest database, Enterprise, has about a third as many.
const MAX_NETWORKS: usize = 48_000_000;
/// Each has a metric, and all of a client's go into one header.
const MAX_LISTS: usize = 500;

/// Reading a database takes seconds, and most reloads leave it as it was.
static LAST: Mutex<Option<([u8; 32], Origins)>> = Mutex::new(None);

/// `[origins]`: the tags of every network, in one table.
#[derive(Clone)]
pub struct Origins {
    pub table: Arc<Table>,
    known: Arc<BTreeSet<String>>,
}

/// What we read of a database's record.
#[derive(Deserialize)]
struct KeyPath<'a> {
    #[serde(borrow)]
    country: Option<Codes<'a>>,
    continent: Option<Codes<'a>>,
    autonomous_system_number: Option<u32>,
    /// Where the Enterprise database has that number.
    traits: Option<Traits>,
}

#[derive(Deserialize)]
struct Traits {
    autonomous_system_number: Option<u32>,
}

#[derive(Deserialize)]
struct Codes<'a> {
    iso_code: Option<&'a str>,
    code: Option<&'a str>,
}

impl Origins {
    pub(super) fn load(
        written: &schema::fleet::Origins,
        folder: &Path,
        inputs: &mut Inputs,
    ) -> Result<Self, Fault> {
        if written.tags.is_empty() && written.maxmind_paths.is_empty() {
            return Err(
                Fault::new(at!["origins"], "[origins] has no source of tags")
                    .help("add `maxmind_paths` or `tags`"),
            );
        }
        if written.tags.len() > MAX_LISTS {
            let message = format!("there may be {MAX_LISTS} tags");
            return Err(Fault::new(at!["origins", "tags"], message));
        }
        let (mut builder, mut hash) = (Builder::default(), Sha256::new());
        for (name, path) in &written.tags {
            let place = at!["origins", "tags", name.as_str()];
            let tag = tag(name).map_err(|message| Fault::new(place.clone(), message))?;
            hash.update(format!("\n{tag}"));
            let tag = builder.tag(&tag);
            for network in network_lists::read_list(path, place, folder, inputs)?
                .into_iter()
                .flat_map(networks::proper)
            {
                hash.update(format!(" {network}"));
                builder.add(network.addr(), network.prefix_len(), tag);
            }
        }
        let unreadable = |index: usize, error: &dyn std::fmt::Display| {
            let path = written.maxmind_paths[index].display();
            let message = format!("cannot read {path} as a MaxMind database: {error}");
            Fault::new(at!["origins", "maxmind_paths", index], message)
        };
        let mut databases = Vec::new();
        for (index, path) in written.maxmind_paths.iter().enumerate() {
            inputs.watch(&folder.join(path));
            let bytes = fs::read(folder.join(path)).map_err(|error| unreadable(index, &error))?;
            hash.update(&bytes);
            databases.push(bytes);
        }
        let digest = hash.finalize().into();
        let mut last = LAST.lock();
        if let Some((_, origins)) = last.as_ref().filter(|(known, _)| *known == digest) {
            return Ok(origins.clone());
        }
        for (index, bytes) in databases.into_iter().enumerate() {
            add_database(bytes, &mut builder).map_err(|error| unreadable(index, &error))?;
        }
        let origins = Self {
            known: Arc::new(builder.tags().map(str::to_owned).collect()),
            table: Arc::new(builder.finish()),
        };
        Ok(last.insert((digest, origins)).1.clone())
    }

    /// A tag that `deny_tags` names at `place`, as requests have it. One that a database lacks today
    /// is only a warning, or an update of the database could make the file invalid.
    pub fn look_up(
        &self,
        name: &str,
        place: Vec<Step>,
        warnings: &mut Vec<Fault>,
    ) -> Result<String, Fault> {
        let tag = tag(name).map_err(|message| Fault::new(place.clone(), message))?;
        if self.known.contains(&tag) {
            return Ok(tag);
        }
        let fault = Fault::new(place, format!("no address has the tag `{tag}`"));
        let kind = [COUNTRY, CONTINENT, ASN]
            .into_iter()
            .find(|kind| tag.starts_with(kind));
        if kind.is_some_and(|kind| self.known.iter().any(|known| known.starts_with(kind))) {
            warnings.push(fault);
            return Ok(tag);
        }
        let own = self.known.iter().filter(|known| !known.contains(':'));
        let help = suggest(&tag, &Vec::from_iter(own.map(String::as_str)));
        Err(fault.help(help.unwrap_or_else(|| "write a country like \"country:DE\"".to_owned())))
    }
}

/// Names are in lower case, and the codes of countries and continents in upper case.
fn tag(written: &str) -> Result<String, String> {
    let tag = written.trim().to_ascii_lowercase();
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_:".contains(&byte);
    if !(1..=64).contains(&tag.len()) || !tag.bytes().all(is_plain) {
        return Err(format!(
            "`{written}` is not a tag, which has up to 64 letters, digits, `-`, `_` and `:`"
        ));
    }
    let coded = |kind: &str| {
        Some(format!(
            "{kind}{}",
            tag.strip_prefix(kind)?.to_ascii_uppercase()
        ))
    };
    Ok(coded(COUNTRY).or(coded(CONTINENT)).unwrap_or(tag))
}

fn add_database(bytes: Vec<u8>, builder: &mut Builder) -> anyhow::Result<()> {
    let reader = Reader::from_source(bytes)?;
    // Many networks share a record.
    let mut by_record = std::collections::HashMap::new();
    for (count, found) in reader.networks(Default::default())?.enumerate() {
        ensure!(
            count < MAX_NETWORKS,
            "it has more than {MAX_NETWORKS} networks"
        );
        let found = found?;
        let tags = match by_record.entry(found.offset()) {
            std::collections::hash_map::Entry::Occupied(known) => known.into_mut(),
            new => {
                let names = found
                    .decode::<KeyPath<'_>>()?
                    .map(KeyPath::tags)
                    .unwrap_or_default();
                new.or_insert(Vec::from_iter(names.iter().map(|name| builder.tag(name))))
            }
        };
        let network = found.network()?;
        for &tag in tags.iter() {
            builder.add(network.ip(), network.prefix(), tag);
        }
    }
    ensure!(
        by_record.values().any(|tags| !tags.is_empty()),
        "it has no countries, continents or autonomous systems"
    );
    Ok(())
}

impl KeyPath<'_> {
    fn tags(self) -> Vec<String> {
        let in_traits = self.traits.and_then(|own| own.autonomous_system_number);
        let names = [
            (self.country.and_then(|codes| codes.iso_code)).map(|code| format!("{COUNTRY}{code}")),
            (self.continent.and_then(|codes| codes.code)).map(|code| format!("{CONTINENT}{code}")),
            (self.autonomous_system_number.or(in_traits)).map(|number| format!("{ASN}{number}")),
        ];
        names
            .iter()
            .flatten()
            .filter_map(|name| tag(name).ok())
            .collect()
    }
}
