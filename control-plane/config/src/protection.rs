//! The keys of a route that protect it, and which route gives each its value.

use crate::diagnostic::at;
use crate::key_path::KeyPath;
use crate::schema::{self, OrFalse};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    WafProfile,
    WafShadow,
    AuthProfile,
    Allow,
    Deny,
    DenyTags,
    InternalOnly,
}

/// A key's value, unless it is off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    True,
    Name(&'a String),
    List(&'a [String]),
}

impl Key {
    pub const ALL: [Self; 7] = [
        Self::WafProfile,
        Self::WafShadow,
        Self::AuthProfile,
        Self::Allow,
        Self::Deny,
        Self::DenyTags,
        Self::InternalOnly,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::WafProfile => "waf_profile",
            Self::WafShadow => "waf_shadow",
            Self::AuthProfile => "auth_profile",
            Self::Allow => "allow",
            Self::Deny => "deny",
            Self::DenyTags => "deny_tags",
            Self::InternalOnly => "internal_only",
        }
    }

    /// Whether a gate acts on it, and not the WAF.
    pub fn is_gate(self) -> bool {
        !matches!(self, Self::WafProfile | Self::WafShadow)
    }

    /// `None` if the route leaves the key to another, and `Some(None)` if it switches it off.
    pub fn written(self, route: &schema::Route) -> Option<Option<Value<'_>>> {
        fn name(key: &Option<OrFalse<String>>) -> Option<Option<Value<'_>>> {
            Some(key.as_ref()?.0.as_ref().map(Value::Name))
        }
        fn list(key: &Option<OrFalse<Vec<String>>>) -> Option<Option<Value<'_>>> {
            Some(key.as_ref()?.0.as_deref().map(Value::List))
        }
        let flag = |key: Option<bool>| Some(key?.then_some(Value::True));
        match self {
            Self::WafProfile => name(&route.waf_profile),
            // A route that names its profile means it to block.
            Self::WafShadow => {
                flag((route.waf_shadow).or(route.waf_profile.as_ref().map(|_| false)))
            }
            Self::AuthProfile => name(&route.auth_profile),
            Self::Allow => list(&route.allow),
            Self::Deny => list(&route.deny),
            Self::DenyTags => list(&route.deny_tags),
            Self::InternalOnly => flag(route.internal_only),
        }
    }
}

/// For each key, the place in `file.route` of the route that sets it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct InheritedKeys([Option<usize>; Key::ALL.len()]);

impl InheritedKeys {
    /// With the keys that nothing has set yet taken from this route.
    pub fn or(mut self, file: &schema::File, index: usize) -> Self {
        for key in Key::ALL {
            let sets = || key.written(&file.route[index]).map(|_| index);
            self.0[key as usize] = self.of(key).or_else(sets);
        }
        self
    }

    pub fn of(&self, key: Key) -> Option<usize> {
        self.0[key as usize]
    }

    pub fn value<'a>(&self, file: &'a schema::File, key: Key) -> Option<Value<'a>> {
        key.written(&file.route[self.of(key)?])?
    }

    pub fn name<'a>(&self, file: &'a schema::File, key: Key) -> Option<&'a String> {
        match self.value(file, key)? {
            Value::Name(name) => Some(name),
            _ => None,
        }
    }

    pub fn list<'a>(&self, file: &'a schema::File, key: Key) -> Option<&'a [String]> {
        match self.value(file, key)? {
            Value::List(list) => Some(list),
            _ => None,
        }
    }

    /// The table in which a fault of the key's value is.
    pub fn table(&self, key: Key) -> KeyPath {
        KeyPath(
            self.of(key)
                .map_or(at!["route"], |index| at!["route", index]),
        )
    }

    pub fn amounts_to(&self, other: &Self, file: &schema::File) -> bool {
        let is_same =
            |key| self.of(key) == other.of(key) || self.value(file, key) == other.value(file, key);
        Key::ALL.into_iter().all(is_same)
    }
}

impl Value<'_> {
    /// As in the file, with a long list cut short.
    pub fn shown(self) -> String {
        const LISTED: usize = 3;
        match self {
            Self::True => "true".to_owned(),
            Self::Name(name) => format!("{name:?}"),
            Self::List(list) if list.len() <= LISTED => format!("{list:?}"),
            Self::List(list) => format!("[{:?}, and {} more]", list[0], list.len() - 1),
        }
    }
}
