//! What is measured. A cell is one workload sent to one set-up.

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::workload::{
    ASSET_4K, FONT, GET, GET_VARIED, HTML, IMAGE, JSON_1K, JSON_100K, SCRIPT, SITE, TINY, Workload,
};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Part {
    Targets,
    Cells,
    Sweep,
    Connections,
}

const PROXIES: &str = "envoy empty plain balanced balanced-native nginx haproxy varnish";
const CACHES: &str = "cache cache-native envoy-cache nginx-cache haproxy-cache varnish-cache";
const SCORED: &str = "scored scored-native";
const WAFS: &str = "crs crs-native modsecurity";

static PLAN: [(&Workload, &[&str]); 11] = [
    (&TINY, &[PROXIES]),
    (&GET, &["minimal", PROXIES, SCORED, WAFS]),
    (
        &GET_VARIED,
        &["plain balanced balanced-native crs crs-native"],
    ),
    (&HTML, &[PROXIES]),
    (&SCRIPT, &[PROXIES, CACHES]),
    (&IMAGE, &[PROXIES]),
    (&FONT, &[PROXIES]),
    (
        &JSON_1K,
        &[
            "envoy empty plain balanced balanced-native nginx",
            SCORED,
            WAFS,
        ],
    ),
    (
        &JSON_100K,
        &["plain balanced balanced-native crs crs-native"],
    ),
    (&ASSET_4K, &["plain", CACHES]),
    (&SITE, &["static static-native nginx-static"]),
];
const QUICK: &str = "get/envoy get/empty get/plain get/balanced get/nginx get/crs get/modsecurity \
    json-1k/balanced json-1k/crs json-1k/modsecurity asset-4k";

#[derive(Clone)]
pub struct Cell {
    pub workload: &'static Workload,
    pub setup: String,
}

pub struct Selection {
    parts: Vec<Part>,
    /// None means all.
    names: Vec<String>,
    is_quick: bool,
    all: Vec<Cell>,
}

impl Cell {
    pub fn name(&self) -> String {
        format!("{}/{}", self.workload.name, self.setup)
    }

    fn is_named(&self, name: &str) -> bool {
        [self.workload.name, &self.setup, &self.name()].contains(&name)
    }
}

impl Selection {
    /// `foreign` are the names of other WAFs.
    pub fn new(arguments: &[String], is_quick: bool, foreign: &[&str]) -> Result<Self> {
        let mut all = Vec::new();
        for (workload, lists) in PLAN {
            let others = foreign.iter().filter(|_| lists.contains(&WAFS));
            let setups = lists
                .iter()
                .flat_map(|list| list.split(' '))
                .chain(others.copied());
            all.extend(setups.map(|setup| Cell {
                workload,
                setup: setup.into(),
            }));
        }
        let (mut parts, mut names) = (Vec::new(), Vec::new());
        for name in arguments {
            match Part::from_str(name, false) {
                Ok(part) => parts.push(part),
                Err(_) => names.push(name.clone()),
            }
        }
        for name in &names {
            ensure!(
                all.iter().any(|cell| cell.is_named(name)),
                "no part, cell, workload or set-up is called {name:?}; the cells are {}",
                Vec::from_iter(all.iter().map(Cell::name)).join(", ")
            );
        }
        Ok(Self {
            parts,
            names,
            is_quick,
            all,
        })
    }

    pub fn parts(&self) -> &[Part] {
        match &self.parts[..] {
            [] if self.is_quick || !self.names.is_empty() => &[Part::Targets, Part::Cells],
            [] => Part::value_variants(),
            chosen => chosen,
        }
    }

    pub fn includes(&self, cell: &Cell) -> bool {
        match &self.names[..] {
            [] => !self.is_quick || QUICK.split(' ').any(|name| cell.is_named(name)),
            names => names.iter().any(|name| cell.is_named(name)),
        }
    }

    pub fn cells(&self) -> impl Iterator<Item = &Cell> {
        self.all.iter().filter(|cell| self.includes(cell))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn select(arguments: &str) -> Result<Selection> {
        let arguments = Vec::from_iter(arguments.split(' ').map(String::from));
        Selection::new(&arguments, false, &["other.wasm"])
    }

    #[test]
    fn names_choose_parts_and_cells() {
        let selection = select("cells site/static other.wasm").unwrap();
        let cells = Vec::from_iter(selection.cells().map(Cell::name));
        assert_eq!(
            cells,
            ["get/other.wasm", "json-1k/other.wasm", "site/static"]
        );
        assert_eq!(selection.parts(), [Part::Cells]);
    }

    #[test]
    fn an_unknown_name_is_an_error() {
        assert!(select("get jsno").is_err());
    }
}
