//! Where Redan and libmodsecurity 3.0.9 differ, and why.

use std::collections::BTreeMap;

use redan_differential::Crs;

use crate::case::{Case, Field, Place};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    Redan,
    ModSecurity,
}

/// A rule that only one engine matched.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Difference {
    pub rule: String,
    pub only: Side,
}

/// Two differences are taken out of the peer's copy of the rules, which excuses no case:
///
/// - libmodsecurity lets `^` and `$` match at every line. ModSecurity 2, for which the rules are
///   written, does not, and nor does Redan.
/// - It takes `noauditlog` to mean `nolog` too, and so would not tell of those rules' matches.
pub fn corrected(rules: &str) -> String {
    rules
        .replace("\"@rx ", "\"@rx (?-m)")
        .replace("\"!@rx ", "\"!@rx (?-m)")
        .replace("    noauditlog,\\\n", "")
}

/// Each rule's text, with its chain, by id.
pub fn rule_texts(crs: &Crs) -> BTreeMap<String, String> {
    let id = |rule: &str| Some(rule.split_once("\"id:")?.1.split_once(',')?.0.to_owned());
    let mut texts = BTreeMap::new();
    for (_, file) in crs.read("conf").unwrap() {
        let lines: Vec<_> = file.lines().filter(|line| !line.starts_with('#')).collect();
        for rule in lines.join("\n").split("\nSec") {
            texts.extend(id(rule).map(|id| (id, rule.to_owned())));
        }
    }
    texts
}

pub struct Evidence<'a> {
    pub case: &'a Case,
    pub only: Side,
    /// The text of the rule that differs.
    pub rule: &'a str,
    /// Whether the same side alone matched a rule that adds to the score.
    pub score_differs: bool,
    /// Whether the rule differs in another case too.
    pub persists: &'a dyn Fn(&Case) -> bool,
}

type Predicate = fn(&Evidence) -> bool;

const EXPLANATIONS: &[(&str, Predicate)] = &[
    ("a total follows from another difference", |e| {
        e.score_differs && is_total(e.rule)
    }),
    ("libmodsecurity ends the path at an escaped `?`", |e| {
        e.goes_with(|field| {
            if field.place == Place::Path {
                replace(&mut field.value, b"?", b"_");
            }
        })
    }),
    ("libmodsecurity drops the line breaks in a part", |e| {
        e.goes_with(|field| {
            if field.place == Place::Part {
                replace(&mut field.value, b"\r\n", b"");
                replace(&mut field.value, b"\n", b"");
            }
        })
    }),
    ("libmodsecurity drops a cookie that has no name", |e| {
        e.goes_with(|field| {
            if field.place == Place::Cookie && field.name.trim_ascii().is_empty() {
                field.name = b"named".into();
            }
        })
    }),
    (
        "libmodsecurity applies a cookie's exclusion to an argument of that name",
        |e| {
            e.only == Side::Redan
                && e.goes_with(|field| {
                    if field.place != Place::Cookie && field.name == b"_ga" {
                        field.name = b"_gb".into();
                    }
                })
        },
    ),
    (
        "libmodsecurity skips phase 4 for a type whose body it does not read",
        |e| {
            let is_late = e.rule.contains("phase:4") || e.rule.contains("phase:5");
            let mut text = e.case.clone();
            text.response.content_type = "text/plain";
            e.only == Side::Redan && is_late && !(e.persists)(&text)
        },
    ),
    (
        "libmodsecurity's decoders drop a NUL, or all that follows it",
        |e| {
            e.uses(&["t:utf8toUnicode", "t:jsDecode", "t:cssDecode"])
                && e.goes_with(|field| {
                    for nul in NULS {
                        replace(&mut field.name, nul.as_bytes(), b"_");
                        replace(&mut field.value, nul.as_bytes(), b"_");
                    }
                })
        },
    ),
    (
        "libmodsecurity's `utf8toUnicode` drops bytes of malformed UTF-8",
        |e| {
            e.uses(&["t:utf8toUnicode"])
                && e.goes_with(|field| {
                    for bytes in [&mut field.name, &mut field.value] {
                        *bytes = String::from_utf8_lossy(bytes).as_bytes().into();
                    }
                })
        },
    ),
    (
        "a chain reads other fields' matches: libmodsecurity keeps stale ones, in hash order",
        |e| {
            let alone = |field: &Field| Case {
                fields: vec![field.clone()],
                ..e.case.clone()
            };
            e.uses(&["chain"])
                && e.uses(&["SecRule MATCHED_VAR", "SecRule TX:"])
                && !e
                    .case
                    .fields
                    .iter()
                    .map(alone)
                    .any(|case| (e.persists)(&case))
        },
    ),
    (
        "libmodsecurity's older libinjection takes any `on…` attribute for a handler",
        |e| {
            e.only == Side::ModSecurity
                && e.uses(&["@detectXSS"])
                && e.goes_with(|field| {
                    replace(&mut field.name, b"on", b"zz");
                    replace(&mut field.value, b"on", b"zz");
                })
        },
    ),
    (
        "libmodsecurity's `@pm` misses a phrase inside the start of a longer one",
        |e| {
            // The same words again, in an order in which they start no longer phrase.
            let mut repeated = e.case.clone();
            for word in e.case.response.body.rsplit(|&byte| byte == b' ') {
                repeated.response.body.extend([b" ", word].concat());
            }
            e.only == Side::Redan && e.uses(&["TX:sql_error_match"]) && !(e.persists)(&repeated)
        },
    ),
];

/// As the generator and the rules' own patterns spell it.
const NULS: [&str; 11] = [
    "\0", "%00", "%u0000", "%uff00", "&#0", "&#x0", "\\0", "\\x00", "\\u0000", "\\uff00", "%c0%80",
];

pub fn is_total(rule: &str) -> bool {
    ["\"id:949", "\"id:959", "\"id:980"]
        .iter()
        .any(|family| rule.contains(family))
}

impl Evidence<'_> {
    pub fn explanation(&self) -> Option<&'static str> {
        let found = EXPLANATIONS.iter().find(|(_, applies)| applies(self));
        found.map(|&(reason, _)| reason)
    }

    fn uses(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.rule.contains(word))
    }

    /// Whether the case has the cause that `remove` takes away, and the engines agree without it.
    fn goes_with(&self, remove: impl Fn(&mut Field)) -> bool {
        let mut without = self.case.clone();
        without.fields.iter_mut().for_each(remove);
        without.fields != self.case.fields && !(self.persists)(&without)
    }
}

/// In any letter case.
fn replace(bytes: &mut Vec<u8>, from: &[u8], to: &[u8]) {
    let find =
        |bytes: &[u8]| (bytes.windows(from.len())).position(|w| w.eq_ignore_ascii_case(from));
    while let Some(at) = find(bytes) {
        bytes.splice(at..at + from.len(), to.iter().copied());
    }
}
