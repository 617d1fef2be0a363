//! What is measured. A cell is one workload sent to one set-up.

use crate::workload::{Shape, Workload};

/// A proxy and its configuration. Each runs as a process of its own, so RSS can be compared.
pub struct Setup {
    pub name: &'static str,
    pub program: Program,
    pub duty: Duty,
}

pub enum Program {
    /// `redan run`, with these profiles and routes.
    Redan(&'static str),
    /// Envoy alone, with this configuration.
    Envoy(&'static str),
}

/// The work that a set-up must be seen to do before its time counts.
#[derive(Clone, Copy, PartialEq)]
pub enum Duty {
    Forward,
    Inspect,
    ServeHits,
}

pub struct Cell {
    pub workload: &'static Workload,
    pub setup: &'static Setup,
    pub target: Option<Target>,
}

/// An upper bound on a cell's cost, relative to another set-up under the same workload.
pub struct Target {
    pub baseline: &'static Setup,
    pub at_most: f64,
}

static MINIMAL: Setup = Setup {
    name: "minimal",
    program: Program::Envoy(include_str!("../setups/minimal-envoy.yaml")),
    duty: Duty::Forward,
};
pub static PLAIN: Setup = Setup {
    name: "plain",
    program: Program::Redan(include_str!("../setups/plain.toml")),
    duty: Duty::Forward,
};
pub static BALANCED: Setup = Setup {
    name: "balanced",
    program: Program::Redan(include_str!("../setups/balanced.toml")),
    duty: Duty::Inspect,
};
static CACHE: Setup = Setup {
    name: "cache",
    program: Program::Redan(include_str!("../setups/cache.toml")),
    duty: Duty::ServeHits,
};

pub static GET: Workload = Workload {
    name: "get",
    shape: Shape::Search,
    distinct: 5000,
    response_bytes: 1024,
};
pub static JSON_1K: Workload = Workload {
    name: "json-1k",
    shape: Shape::Order { bytes: 1024 },
    distinct: 5000,
    response_bytes: 1024,
};
pub static JSON_100K: Workload = Workload {
    name: "json-100k",
    shape: Shape::Order { bytes: 100 * 1024 },
    distinct: 2000,
    response_bytes: 1024,
};
pub static ASSET_4K: Workload = Workload {
    name: "asset-4k",
    shape: Shape::Asset,
    distinct: 2000,
    response_bytes: 4096,
};

pub static CELLS: &[Cell] = &[
    Cell::new(&GET, &MINIMAL),
    Cell::new(&GET, &PLAIN).at_most(1.2, &MINIMAL),
    Cell::new(&GET, &BALANCED).at_most(1.7, &PLAIN),
    Cell::new(&JSON_1K, &PLAIN),
    Cell::new(&JSON_1K, &BALANCED).at_most(1.7, &PLAIN),
    Cell::new(&JSON_100K, &PLAIN),
    Cell::new(&JSON_100K, &BALANCED).at_most(8.0, &PLAIN),
    Cell::new(&ASSET_4K, &PLAIN),
    Cell::new(&ASSET_4K, &CACHE).at_most(0.9, &PLAIN),
];

impl Cell {
    pub const fn new(workload: &'static Workload, setup: &'static Setup) -> Self {
        Self {
            workload,
            setup,
            target: None,
        }
    }

    const fn at_most(mut self, at_most: f64, baseline: &'static Setup) -> Self {
        self.target = Some(Target { baseline, at_most });
        self
    }

    pub fn name(&self) -> String {
        format!("{}/{}", self.workload.name, self.setup.name)
    }

    pub fn is_baseline_of(&self, other: &Cell) -> bool {
        self.workload.name == other.workload.name
            && other
                .target
                .as_ref()
                .is_some_and(|target| target.baseline.name == self.setup.name)
    }

    fn is_named_by(&self, filter: &str) -> bool {
        [self.workload.name, self.setup.name, &self.name()].contains(&filter)
    }
}

/// The cells that the filters name (all, without filters), and the baselines of those.
pub fn select(filters: &[String]) -> anyhow::Result<Vec<&'static Cell>> {
    for filter in filters {
        anyhow::ensure!(
            CELLS.iter().any(|cell| cell.is_named_by(filter)),
            "no cell, workload or set-up is called {filter:?}; the cells are {}",
            CELLS.iter().map(Cell::name).collect::<Vec<_>>().join(", ")
        );
    }
    let named =
        |cell: &Cell| filters.is_empty() || filters.iter().any(|filter| cell.is_named_by(filter));
    let needed = |cell: &Cell| {
        CELLS
            .iter()
            .any(|other| named(other) && cell.is_baseline_of(other))
    };
    Ok(CELLS
        .iter()
        .filter(|cell| named(cell) || needed(cell))
        .collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selected_cell_brings_its_baseline() {
        let cells = select(&["json-1k/balanced".into()]).unwrap();
        let names: Vec<_> = cells.iter().map(|cell| cell.name()).collect();
        assert_eq!(names, ["json-1k/plain", "json-1k/balanced"]);
    }

    #[test]
    fn an_unknown_name_is_an_error() {
        assert!(select(&["get".into(), "jsno".into()]).is_err());
    }
}
