//! Composes an ancestor's CachePolicies, and their purges, into the configuration of its cache.

use std::collections::BTreeMap;
use std::sync::Arc;

use redan_cache_core::{Config, Purge, PurgeLog};
use redan_fleet::purges::append_to;
use redan_fleet::store::random_name;
use redan_resources::Settings;
use redan_routing::Rule;
use redan_translate::Snapshot;
use redan_translate::export::managed::Installation;

use super::members::{Member, Members};
use super::served::{Parts, SALT, Served};
use crate::cluster::Key;
use crate::targets::Choice;

pub struct Composer {
    pub feed: Snapshot,
    pub served: Arc<Served>,
    /// Without the purges.
    pub settings: Option<Arc<Config>>,
    log: PurgeLog,
    /// How many times each policy has purged.
    purges: BTreeMap<Key, u64>,
}

impl Composer {
    pub fn new(installation: &Installation) -> Self {
        Self {
            feed: installation.cache_feed(None),
            served: Arc::default(),
            settings: None,
            log: PurgeLog {
                id: random_name(),
                ..PurgeLog::default()
            },
            purges: BTreeMap::new(),
        }
    }

    pub fn compose(
        &mut self,
        installation: &Installation,
        members: &mut Members<'_>,
        has_challenge: bool,
    ) {
        let mut parts = Parts::default();
        let has_purged = self.log_purges(members, &mut parts);
        let mut config = Config {
            schema: Some(SALT.clone()),
            separate_profiles: true,
            ..Config::default()
        };
        let off = Rule {
            off: true,
            ..Rule::default()
        };
        let baseline = members
            .baseline
            .and_then(|(_, history)| history.record.live.as_ref());
        let all = (members.baseline.iter().map(|own| (*own, None)))
            .chain(members.of_routes.iter().map(|own| (*own, baseline)));
        let mut rules = BTreeMap::new();
        for ((key, history), under) in Vec::from_iter(all) {
            let checked = history
                .record
                .live
                .as_ref()
                .and_then(|live| members.check(key, under, live));
            let mut rule = off.clone();
            if let Some(checked) = checked
                .inspect(|own| parts.add(key, &own.id))
                .filter(|own| own.effective.is_enabled)
                && let Settings::Cache { profile, .. } = &checked.effective.settings
            {
                let mut profile = (**profile).clone();
                (profile.strip_cookies)
                    .extend(has_challenge.then(|| redan_challenge::COOKIE.to_owned()));
                config.profiles.insert(key.path(), profile);
                rule = Rule {
                    profile: Some(key.path()),
                    ..Rule::default()
                };
            }
            rules.insert(key, rule);
        }
        if let Some(Settings::Cache {
            max_memory_mb: Some(size),
            ..
        }) = baseline.and_then(|own| {
            Some(
                own.content
                    .effective(redan_resources::Kind::Cache, None)
                    .ok()?
                    .settings,
            )
        }) {
            config.max_memory_mb = size;
        }
        let rest = members.baseline.and_then(|(key, _)| rules.get(key));
        for selection in &members.layout.selections {
            let rule = match &selection.choice {
                Choice::Policy(key) => rules.get(key).inspect(|_| parts.add(key, selection)),
                Choice::Baseline => rest,
                Choice::Unknown => None,
            };
            // The baseline might share what the route's own policy, were it valid, would keep private.
            config
                .select
                .push(selection.rule(rule.unwrap_or(&off).clone()));
        }
        config.select.push(Rule {
            hosts: vec!["*".to_owned()],
            ..rest.unwrap_or(&off).clone()
        });

        let config = (!config.profiles.is_empty()).then_some(config);
        if has_purged || config.as_ref() != self.settings.as_deref() {
            let purges = Some(self.log.clone()).filter(|log| !log.entries.is_empty());
            self.feed =
                installation.cache_feed(config.clone().map(|config| Config { purges, ..config }));
            self.settings = config.map(Arc::new);
        }
        self.served = self
            .served
            .then(&parts, self.feed.policies.cache, None)
            .into();
    }

    /// A Gateway's policy purges all of its routes, and any other only its own.
    fn log_purges(&mut self, members: &Members<'_>, parts: &mut Parts) -> bool {
        let (mut has_purged, mut counts) = (false, BTreeMap::new());
        let mut log = |(key, history): &Member<'_>, confine: &dyn Fn(&Purge) -> Purge| {
            let is_news = !history.purges.is_empty();
            if is_news {
                append_to(&mut self.log, history.purges.iter().map(confine));
                has_purged = true;
            }
            let count = self.purges.get(*key).unwrap_or(&0) + u64::from(is_news);
            parts.add(key, count);
            counts.insert((*key).clone(), count);
        };
        members
            .baseline
            .iter()
            .for_each(|member| log(member, &Purge::clone));
        for member in &members.of_routes {
            log(member, &|purge| Purge::Within {
                profile: member.0.path(),
                purge: purge.clone().into(),
            });
        }
        self.purges = counts;
        has_purged
    }
}
