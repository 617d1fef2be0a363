//! Keeps an ancestor's policies small enough for memory and for the ConfigMap from which a proxy
//! starts, and one team from taking the others' room.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::history::Version;
use crate::cluster::Key;
use crate::targets::Fault;

/// Both are of compressed text. The CRS takes the rest of the ConfigMap.
const PER_NAMESPACE: usize = 256 << 10;
/// For all namespaces but the ancestor's, whose owner always has room.
const FOR_GUESTS: usize = 448 << 10;
/// Each has the baseline's CRS compiled into it, which takes about 2 MiB here and in each worker.
const RULE_SETS_PER_NAMESPACE: usize = 100;
const RULE_SETS_FOR_GUESTS: usize = 200;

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
        let mut rule_sets = [BTreeSet::new(), BTreeSet::new()];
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
            for (own, counts) in rule_sets.iter_mut().zip([is_own, are_guests]) {
                own.extend(counts.then(|| {
                    (
                        &version.rule_set,
                        version.folded_exclusions.borrow().clone(),
                    )
                }));
            }
        }
        let (ours, all) = ("this namespace's", "all teams'");
        let (size, sets) = (
            "KiB compressed",
            "different sets of rules, levels, thresholds and body limits",
        );
        let limits = [
            (of_namespace.div_ceil(1024), PER_NAMESPACE >> 10, ours, size),
            (of_guests.div_ceil(1024), FOR_GUESTS >> 10, all, size),
            (rule_sets[0].len(), RULE_SETS_PER_NAMESPACE, ours, sets),
            (rule_sets[1].len(), RULE_SETS_FOR_GUESTS, all, sets),
        ];
        match limits.into_iter().find(|(count, most, ..)| count > most) {
            None => Ok(()),
            Some((count, most, whose, what)) => Err(Fault::new(
                "TooLarge",
                format!(
                    "{whose} policies for these proxies would have {count} {what}, and may have {most}"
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

#[cfg(test)]
mod tests {
    use redan_resources::{Content, Kind, Spec};
    use serde_json::json;

    use super::*;
    use crate::cluster::Resource;
    use crate::planner::checks::Checks;

    #[test]
    fn teams_run_out_of_rule_sets_and_the_gateways_owner_does_not() {
        let key = |namespace, name: &str| Key::new(Resource::Gateway, namespace, name);
        let mut budget = Budget::of(&key("infra", "public"));
        let mut admitted = |namespace, setting: &str, first: usize| {
            let has_room = |number: &usize| {
                let spec = Spec::parse(Kind::Waf, &json!({setting: number})).unwrap();
                let content = Content::new(Kind::Waf, &spec, BTreeMap::new()).unwrap();
                let version = Rc::new(Version::new(1, content));
                let policy = key(namespace, &number.to_string());
                budget.reserve(&policy, [&version].into_iter()).is_ok()
            };
            (first..first + 120).filter(has_room).count()
        };
        assert_eq!(admitted("plain", "maxFields", 1), 120);
        let teams = [("a", 1000), ("b", 2000), ("c", 3000), ("infra", 4000)];
        let counts = teams.map(|(team, first)| admitted(team, "maxBodyMb", first));
        assert_eq!(counts, [100, 99, 0, 100]);
    }

    #[test]
    fn an_exclusion_takes_a_rule_set_only_if_it_changes_the_program() {
        let gateway = Key::new(Resource::Gateway, "infra", "public");
        let constant = (1..=120).map(|id| format!("SecAction id:{id},nolog,setvar:tx.n{id}=1"));
        let variable = (121..=240).map(|id| format!("SecRule ARGS {id} id:{id},deny"));
        let rules = Vec::from_iter(constant.chain(variable));
        let admitted = |first: usize| {
            let (mut budget, mut checks) = (Budget::of(&gateway), Checks::new(BTreeMap::new()));
            let has_room = |id: &usize| {
                let spec = json!({"directives": rules, "exclusions": [{"rule": id.to_string()}]});
                let content = Content::new(
                    Kind::Waf,
                    &Spec::parse(Kind::Waf, &spec).unwrap(),
                    BTreeMap::new(),
                );
                let version = Rc::new(Version::new(1, content.unwrap()));
                checks.check(&gateway, Kind::Waf, None, &version).unwrap();
                let policy = Key::new(Resource::Gateway, "team", &id.to_string());
                budget.reserve(&policy, [&version].into_iter()).is_ok()
            };
            (first..first + 120).filter(has_room).count()
        };
        assert_eq!([admitted(1), admitted(121)], [100, 120]);
    }
}
