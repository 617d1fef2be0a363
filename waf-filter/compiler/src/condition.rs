//! `when` and `unless`, as users write them and as the engine tests them.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use redan_engine::condition::{self as engine, FieldKind, FieldTest, PathPattern, Scope};
use redan_routing::HostPattern;
use serde::{Deserialize, Serialize};

use crate::Problem;
use crate::lenient::{Texts, one_or_many, some_whole};
use crate::problem::At;

const MAX_PATH_LEN: usize = 512;

/// A request meets it if all of the given keys match. Each key takes one value, or a list of
/// alternatives.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Condition {
    /// Patterns such as `/admin/*`, `*.php` or `/users/{id}`. `*` matches slashes too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<Texts>,
    /// Methods. `GET` includes `HEAD`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<Texts>,
    /// Names such as `example.com` or `*.example.com`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<Texts>,
    /// The name of a header that must be there, or a table of names and values, such as
    /// `{ user-agent = "*bot*" }`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<Fields>,
    /// The same for query parameters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query: Option<Fields>,
    /// The same for cookies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cookie: Option<Fields>,
    /// The client's addresses and networks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<Texts>,
    /// Tags from `[origins]`, such as `country:DE`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tag: Option<Texts>,
    /// The score of the profile's `model`, from 0 to 99. It is only for the `when` of a custom rule that
    /// does not skip.
    #[serde(
        skip_serializing_if = "Option::is_none",
        deserialize_with = "some_whole"
    )]
    pub anomaly_above: Option<u32>,
    /// For the rule that `challenge_above` in `[reputation]` adds.
    #[serde(
        skip_serializing_if = "Option::is_none",
        deserialize_with = "some_whole"
    )]
    #[cfg_attr(feature = "schema", schemars(skip))]
    pub reputation_above: Option<u32>,
}

/// Names of which one must be there, or names that must all be there with one of their values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(inline))]
#[serde(
    untagged,
    expecting = "expected a name, a list of names, or a table such as { debug = \"1\" }"
)]
pub enum Fields {
    Names(
        #[serde(deserialize_with = "one_or_many")]
        #[cfg_attr(feature = "schema", schemars(with = "Texts"))]
        Vec<String>,
    ),
    Values(BTreeMap<String, Texts>),
}

/// `at` is the table that has the two keys.
pub(crate) fn scope(
    at: &At,
    when: Option<&Condition>,
    unless: Option<&Condition>,
) -> Result<Scope, Problem> {
    let compile = |key, given: Option<&Condition>| {
        (given.map(|condition| condition.compile(&at.then(key)))).transpose()
    };
    Ok(Scope {
        when: compile("when", when)?.unwrap_or_default(),
        unless: compile("unless", unless)?,
    })
}

impl Condition {
    fn compile(&self, at: &At) -> Result<engine::Condition, Problem> {
        if *self == Self::default() {
            return Err(at.problem("this is empty, so every request would meet it"));
        }
        let kinds = [
            ("header", FieldKind::Header, &self.header),
            ("query", FieldKind::Query, &self.query),
            ("cookie", FieldKind::Cookie, &self.cookie),
        ];
        let mut fields = Vec::new();
        for (key, kind, given) in kinds {
            if let Some(given) = given {
                fields.extend(given.compile(&at.then(key), kind)?);
            }
        }
        Ok(engine::Condition {
            paths: each(&at.then("path"), self.path.as_ref(), path)?,
            methods: each(&at.then("method"), self.method.as_ref(), method)?,
            hosts: each(&at.then("host"), self.host.as_ref(), |text| {
                text.parse().map(|host: HostPattern| host.to_string())
            })?,
            fields,
            clients: each(&at.then("client"), self.client.as_ref(), network)?,
            tags: each(&at.then("tag"), self.tag.as_ref(), |tag| Ok(tag.to_owned()))?,
            reputation_above: self.reputation_above,
            anomaly_above: match self.anomaly_above {
                Some(100..) => {
                    return Err(at
                        .then("anomaly_above")
                        .problem("no score is above 100; give 0 to 99"));
                }
                limit => limit.map(|limit| limit as u8),
            },
        })
    }
}

impl Fields {
    fn compile(&self, at: &At, kind: FieldKind) -> Result<Vec<FieldTest>, Problem> {
        match self {
            Self::Names(names) => {
                let names = each(at, Some(&Texts(names.clone())), |text| name(kind, text))?;
                Ok(vec![FieldTest::new(kind, &names, &[])])
            }
            Self::Values(table) if table.is_empty() => Err(at.problem("this table is empty")),
            Self::Values(table) => (table.iter())
                .map(|(key, values)| {
                    let at = at.then(key.as_str());
                    let name = name(kind, key.trim()).map_err(|cause| at.problem(cause))?;
                    let values = each(&at, Some(values), |value| Ok(value.to_owned()))?;
                    Ok(FieldTest::new(kind, &[name], &values))
                })
                .collect(),
        }
    }
}

/// An empty list is refused, as the engine would take it for no condition at all.
fn each<T>(
    at: &At,
    given: Option<&Texts>,
    convert: impl Fn(&str) -> Result<T, String>,
) -> Result<Vec<T>, Problem> {
    match given {
        None => Ok(Vec::new()),
        Some(Texts(items)) if items.is_empty() => {
            Err(at.problem("this list is empty, so nothing would match it"))
        }
        Some(Texts(items)) => at.each(items, convert),
    }
}

fn path(given: &str) -> Result<PathPattern, String> {
    let steps = || given.split('/');
    let is_parameter = |step: &str| step.starts_with('{') && step.ends_with('}');
    let cause = if !given.starts_with(['/', '*']) {
        "start it with `/` or `*`"
    } else if given.len() > MAX_PATH_LEN {
        "it is longer than 512 bytes"
    } else if given.contains(['?', '#']) {
        "a path has no query; use the `query` key"
    } else if given.contains("//") || steps().any(|step| matches!(step, "." | "..")) {
        "leave out `//`, `.` and `..`, as every spelling of a path is tested"
    } else if given.contains(['\\', '%']) {
        "write each character as it is, without escapes; this is no regular expression"
    } else if steps().any(|step| step.contains(['{', '}']) && !is_parameter(step)) {
        "a parameter is a whole segment, as in `/users/{id}`"
    } else if steps().rev().skip(1).any(|step| step.starts_with("{*")) {
        "nothing may follow `{*rest}`"
    } else {
        return Ok(PathPattern::new(given));
    };
    Err(format!("{given:?} is no pattern for paths: {cause}"))
}

fn method(given: &str) -> Result<String, String> {
    let is_part = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    match !given.is_empty() && given.bytes().all(is_part) {
        true => Ok(given.to_ascii_uppercase()),
        false => Err(format!(
            "{given:?} is not a method; write several as [\"PUT\", \"DELETE\"]"
        )),
    }
}

fn name(kind: FieldKind, given: &str) -> Result<String, String> {
    let delimiters = match kind {
        FieldKind::Header => ":= ,;",
        FieldKind::Query => "=&",
        FieldKind::Cookie => "=; ",
    };
    match given.is_empty() || given.contains(|c| delimiters.contains(c)) {
        true => Err(format!(
            "{given:?} is not a name; to test a value, write a table such as {{ name = \"value\" }}"
        )),
        false => Ok(given.to_owned()),
    }
}

fn network(given: &str) -> Result<IpNet, String> {
    let address = || given.parse().map(|ip: IpAddr| ip.to_canonical().into());
    match given.parse::<IpNet>().or_else(|_| address()) {
        Ok(network) if network.addr().to_canonical() != network.addr() => Err(format!(
            "{given:?} would match no client; write it as an IPv4 network"
        )),
        Ok(network) if network.trunc() == network => Ok(network),
        Ok(network) => Err(format!(
            "{given:?} has bits past its prefix; did you mean \"{}\"?",
            network.trunc()
        )),
        Err(_) => Err(format!(
            "{given:?} is not an address or a network, such as \"192.0.2.0/24\""
        )),
    }
}
