//! The choice of a profile for a request.

use std::collections::BTreeMap;

use redan_routing::{Choice, Facts, Rule, RuleError, Table};

use super::{Config, KeyRules, Profile, Route};

/// What was chosen for a request. [`Routes::get`] spells it out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bound {
    profile: Option<usize>,
    route: Option<usize>,
}

#[derive(Debug)]
pub struct Routes {
    /// In the configuration's order.
    profiles: Vec<Profile>,
    routes: Vec<Route>,
    listed: BTreeMap<Vec<u8>, Bound>,
    select: Option<Table<Bound>>,
    others: Bound,
    key_rules: Vec<KeyRules>,
}

impl Routes {
    pub fn new(config: &Config) -> Self {
        let mut profiles: Vec<_> = config.profiles.values().cloned().collect();
        let mut others = bind(config, "default");
        if profiles.is_empty() {
            profiles.push(Profile::default());
            others.profile = Some(0);
        }
        let listed = config.routes.iter().enumerate().map(|(index, route)| {
            let bound = Bound {
                route: Some(index),
                ..bind(config, &route.profile)
            };
            (route.name.clone().into(), bound)
        });
        let mut key_rules = vec![KeyRules::default()];
        for Profile { key, .. } in &profiles {
            if key.touch_query() && !key_rules.contains(key) {
                key_rules.push(key.clone());
            }
        }
        Self {
            profiles,
            routes: config.routes.clone(),
            listed: listed.collect(),
            select: table(config).ok(),
            others,
            key_rules,
        }
    }

    /// A request that nothing selects gets the profile `default`, and without one it is not cached.
    /// A configuration with no profile at all gives it the empty profile. One whose profile depends
    /// on how its path is read is not cached.
    pub fn choose(&self, facts: &Facts<'_>) -> Bound {
        let selected = || match self.select.as_ref()?.choose(facts) {
            Choice::Clear(bound) => Some(bound.unwrap_or(self.others)),
            Choice::Several(_) | Choice::Unknown => None,
        };
        (self.listed.get(facts.route).copied().or_else(selected)).unwrap_or_default()
    }

    /// The profile, and the route's entry in `routes`.
    pub fn get(&self, bound: Bound) -> (Option<&Profile>, Option<&Route>) {
        let profile = bound.profile.and_then(|index| self.profiles.get(index));
        (
            profile,
            bound.route.and_then(|index| self.routes.get(index)),
        )
    }

    /// The same for a route's name alone, without `select`.
    pub fn find(&self, route: &[u8]) -> (Option<&Profile>, Option<&Route>) {
        self.get(self.listed.get(route).copied().unwrap_or(self.others))
    }

    /// Each way in which a profile makes keys of URLs.
    pub fn key_rules(&self) -> &[KeyRules] {
        &self.key_rules
    }
}

fn bind(config: &Config, name: &str) -> Bound {
    Bound {
        profile: config.profiles.keys().position(|known| known == name),
        route: None,
    }
}

pub(super) fn table(config: &Config) -> Result<Table<Bound>, RuleError> {
    Table::new(&config.select, |rule: &Rule| match &rule.profile {
        _ if rule.shadow => Err("`shadow` is for the WAF".to_owned()),
        Some(name) if !config.profiles.contains_key(name) => {
            Err(format!("the profile {name:?} is not defined"))
        }
        Some(name) => Ok(bind(config, name)),
        None => Ok(Bound::default()),
    })
}
