//! Keeps an ancestor's policies small enough for the ConfigMap from which a proxy starts, and one
//! team from taking the others' room.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::history::Version;
use crate::cluster::Key;
use crate::targets::Fault;

/// Both are of compressed text. The CRS takes the rest of the ConfigMap.
const PER_NAMESPACE: usize = 256 << 10;
/// For all namespaces but the ancestor's, whose owner always has room.
const FOR_GUESTS: usize = 448 << 10;

/// The versions for which each policy has room.
pub struct Budget {
    /// The ancestor's namespace.
    home: String,
    reserved: BTreeMap<Key, Vec<Rc<Version>>>,
}

impl Budget {
    pub fn of(ancestor: &Key) -> Self {
        Self {
            home: ancestor.namespace.clone(),
            reserved: BTreeMap::new(),
        }
    }

    pub fn retain(&mut self, keeps: impl Fn(&Key) -> bool) {
        self.reserved.retain(|key, _| keeps(key));
    }

    /// In place of those that the policy has.
    pub fn has_room<'a>(
        &'a self,
        policy: &'a Key,
        versions: impl Iterator<Item = &'a Rc<Version>>,
    ) -> Result<(), Fault> {
        let others = self.reserved.iter().filter(|(key, _)| *key != policy);
        let others = others.flat_map(|(key, own)| own.iter().map(move |version| (key, version)));
        let (mut of_namespace, mut of_guests, mut folders) = (0, 0, BTreeSet::new());
        for (key, version) in others.chain(versions.map(|version| (policy, version))) {
            let [settings, files] = version.sizes;
            let is_own = key.namespace == policy.namespace;
            // Policies with the same files share them.
            let mut size = |scope| {
                let is_first = version
                    .content
                    .folder()
                    .is_some_and(|own| folders.insert((scope, own)));
                settings + if is_first { files } else { 0 }
            };
            let are_guests = key.namespace != self.home && policy.namespace != self.home;
            of_guests += if are_guests { size(false) } else { 0 };
            of_namespace += if is_own { size(true) } else { 0 };
        }
        let limits = [
            (of_namespace, PER_NAMESPACE, "this namespace's"),
            (of_guests, FOR_GUESTS, "all teams'"),
        ];
        match limits.into_iter().find(|(size, most, _)| size > most) {
            None => Ok(()),
            Some((size, most, whose)) => Err(Fault::new(
                "TooLarge",
                format!(
                    "{whose} policies for these proxies would take {} KiB compressed, and may take {}",
                    size.div_ceil(1024),
                    most >> 10
                ),
            )),
        }
    }

    pub fn reserve<'a>(
        &mut self,
        policy: &Key,
        versions: impl Iterator<Item = &'a Rc<Version>>,
    ) -> Result<(), Fault> {
        let versions = Vec::from_iter(versions.cloned());
        let known = self.reserved.get(policy).map_or(&[][..], Vec::as_slice);
        if !versions
            .iter()
            .all(|version| known.iter().any(|own| own.id == version.id))
        {
            self.has_room(policy, versions.iter())?;
        }
        self.reserved.insert(policy.clone(), versions);
        Ok(())
    }
}
