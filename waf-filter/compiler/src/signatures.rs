//! The built-in signatures, as `waf-filter/signatures` defines them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use redan_engine::matching::Pattern;
use redan_engine::signatures::{Signature, SignatureSet, Target};
use serde::Deserialize;

use crate::screen::{Requirement, ScreenBuilder};
use crate::{Mode, Problem};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    name: String,
    /// Where each signature begins.
    lines: Vec<usize>,
    category: String,
    #[serde(default)]
    fragments: BTreeMap<String, String>,
    signature: Vec<Definition>,
}

/// One signature. `waf-filter/signatures/README.md` describes the keys.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    pub id: String,
    #[serde(skip)]
    pub category: String,
    #[serde(skip)]
    pub(crate) file: String,
    #[serde(skip)]
    pub(crate) line: usize,
    pub description: String,
    #[serde(default)]
    pub aggressive: bool,
    #[serde(default = "everywhere")]
    pub on: Vec<Target>,
    #[serde(default)]
    unquote: bool,
    pattern: String,
    except: Option<String>,
    except_in: Option<String>,
    #[serde(default)]
    except_own_host: bool,
    #[serde(default)]
    except_referer: bool,
    pub blocks: Vec<String>,
    pub passes: Vec<String>,
}

fn everywhere() -> Vec<Target> {
    Target::ALL
        .into_iter()
        .filter(|&target| target != Target::File)
        .collect()
}

impl Definition {
    fn source(&self) -> String {
        format!("(?isx){}", self.pattern)
    }

    fn looks_at(&self, target: Target) -> bool {
        let is_name = matches!(target, Target::HeaderName | Target::QueryName);
        self.on.contains(&target) || (is_name && self.on.contains(&Target::Name))
    }

    pub fn runs_in(&self, mode: Mode) -> bool {
        mode == Mode::Aggressive || (mode == Mode::Balanced && !self.aggressive)
    }
}

pub fn all() -> Result<&'static [Definition], Problem> {
    static ALL: LazyLock<Result<Vec<Definition>, Problem>> = LazyLock::new(|| {
        let json = include_bytes!(concat!(env!("OUT_DIR"), "/signatures.json"));
        let files: Vec<File> = serde_json::from_slice(json).map_err(Problem::general)?;
        Ok(files.into_iter().flat_map(File::into_definitions).collect())
    });
    ALL.as_deref().map_err(Clone::clone)
}

impl File {
    fn into_definitions(mut self) -> Vec<Definition> {
        for (position, definition) in self.signature.iter_mut().enumerate() {
            definition.category.clone_from(&self.category);
            definition.file = format!("waf-filter/signatures/{}", self.name);
            definition.line = self.lines.get(position).copied().unwrap_or_default();
            // A fragment may use others, but not itself.
            for _ in 0..self.fragments.len() {
                if !definition.pattern.contains("<<") {
                    break;
                }
                for (name, text) in &self.fragments {
                    let (marker, group) = (format!("<<{name}>>"), format!("(?:{text}\n)"));
                    definition.pattern = definition.pattern.replace(&marker, &group);
                }
            }
        }
        self.signature
    }
}

/// Whether a link to `host` is blocked unless that is one of a profile's `own_hosts`.
pub fn is_internal_host(host: &str) -> bool {
    static PATTERNS: LazyLock<Vec<Pattern>> = LazyLock::new(|| {
        let sparing = all()
            .unwrap_or_default()
            .iter()
            .filter(|d| d.except_own_host);
        sparing
            .map(|definition| Pattern::new(definition.source()))
            .collect()
    });
    let link = format!("http://{host}/");
    PATTERNS
        .iter()
        .any(|pattern| pattern.is_match(link.as_bytes()))
}

pub(crate) fn compile(mode: Mode) -> Result<SignatureSet, Problem> {
    let active: Vec<_> = all()?.iter().filter(|d| d.runs_in(mode)).collect();
    let mut screen = ScreenBuilder::default();
    let mut signatures = Vec::new();
    for definition in &active {
        let source = definition.source();
        let requirement = Requirement::regex(&source)
            .map_err(|error| Problem::general(format!("signature {}: {error}", definition.id)))?;
        screen.add(signatures.len() as u32, &requirement);
        let whole = |text: &String| Pattern::new(format!("(?isx)^(?:{text}\n)$"));
        signatures.push(Signature {
            id: definition.id.clone(),
            category: definition.category.clone(),
            pattern: Pattern::new(source),
            except: definition.except.as_ref().map(whole),
            except_in: definition.except_in.as_ref().map(whole),
            except_own_host: definition.except_own_host,
            except_referer: definition.except_referer,
        });
    }
    let those = |chosen: &dyn Fn(&Definition) -> bool| {
        active
            .iter()
            .enumerate()
            .filter(|(_, d)| chosen(d))
            .map(|(index, _)| index)
            .collect()
    };
    Ok(SignatureSet {
        signatures,
        screen: screen.build()?,
        by_target: Target::ALL
            .iter()
            .map(|&target| those(&|d| d.looks_at(target)))
            .collect(),
        unquoted: those(&|d| d.unquote),
    })
}
