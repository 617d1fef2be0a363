//! The choice of a profile for a request.

use std::collections::BTreeMap;

use redan_routing::{Choice, Facts, Table};

use crate::config::{Config, KeyRules, Profile, Route};

/// What was chosen for a request. [`Routes::get`] spells it out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Binding {
    profile: Option<usize>,
    route: Option<usize>,
}

/// A configuration's profiles, ready to be chosen from.
#[derive(Debug)]
pub struct Routes {
    /// In the configuration's order.
    profiles: Vec<Profile>,
    /// Their names, if they are kept separate.
    owners: Vec<String>,
    routes: Vec<Route>,
    listed: BTreeMap<Vec<u8>, Binding>,
    select: Option<Table<Option<usize>>>,
    default_profile: Option<usize>,
    key_rules: Vec<KeyRules>,
}

impl Routes {
    /// `config` must have passed [`Config::check`].
    pub fn new(config: &Config) -> Self {
        let mut profiles: Vec<_> = config.profiles.values().cloned().collect();
        let mut default_profile = config.profile_index("default");
        if profiles.is_empty() {
            profiles.push(Profile::default());
            default_profile = Some(0);
        }
        let listed = config.routes.iter().enumerate().map(|(index, route)| {
            let binding = Binding {
                route: Some(index),
                profile: config.profile_index(&route.profile),
            };
            (route.name.clone().into(), binding)
        });
        let mut key_rules = vec![KeyRules::default()];
        for Profile { key, .. } in &profiles {
            if key.touch_query() && !key_rules.contains(key) {
                key_rules.push(key.clone());
            }
        }
        Self {
            profiles,
            owners: Vec::from_iter(
                config
                    .profiles
                    .keys()
                    .filter(|_| config.separate_profiles)
                    .cloned(),
            ),
            routes: config.routes.clone(),
            listed: listed.collect(),
            select: config.select_table().ok(),
            default_profile,
            key_rules,
        }
    }

    /// A request that nothing selects gets the profile `default`, and without one it is not cached.
    /// A configuration with no profile at all gives it the empty profile. One whose profile depends
    /// on how its path is read is not cached.
    pub fn choose(&self, facts: &Facts<'_>) -> Binding {
        let selected = || match self.select.as_ref()?.choose(facts) {
            Choice::Clear(profile) => Some(Binding {
                profile: profile.unwrap_or(self.default_profile),
                route: None,
            }),
            Choice::Several(_) | Choice::Unknown => None,
        };
        (self.listed.get(facts.route).copied().or_else(selected)).unwrap_or_default()
    }

    /// The profile, and the route's entry in `routes`.
    pub fn get(&self, binding: Binding) -> (Option<&Profile>, Option<&Route>) {
        let profile = binding.profile.and_then(|index| self.profiles.get(index));
        (
            profile,
            binding.route.and_then(|index| self.routes.get(index)),
        )
    }

    pub fn owner(&self, binding: Binding) -> Option<&str> {
        self.owners.get(binding.profile?).map(String::as_str)
    }

    /// Each way in which a profile makes keys of URLs.
    pub fn key_rules(&self) -> &[KeyRules] {
        &self.key_rules
    }
}
