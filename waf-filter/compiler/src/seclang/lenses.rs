//! Gathers what a program's rules do with each kind of value into its lenses.

use std::collections::{BTreeMap, BTreeSet};

use redan_engine::matching::Classes;
use redan_engine::seclang::{Key, Lens, Lenses, Node, Rule, Side, Source, Variable};
use redan_engine::transform::Transform;

use super::Compiler;

/// Each chain of transformations, with an operator that follows it.
pub type Uses = BTreeSet<(Vec<Transform>, u32)>;

impl Compiler<'_> {
    pub(super) fn lenses<'r>(&mut self, rules: impl Iterator<Item = &'r Rule>) -> Lenses {
        let mut by_source: BTreeMap<(Source, Side), Uses> = BTreeMap::new();
        let mut by_header: BTreeMap<String, Uses> = BTreeMap::new();
        for link in rules
            .flat_map(|rule| &rule.links)
            .filter(|link| link.screened)
        {
            let mut chain = link.transforms.clone();
            // The screen pays no heed to case.
            while chain
                .pop_if(|last| matches!(last, Transform::Lowercase | Transform::Uppercase))
                .is_some()
            {}
            for target in link.targets.iter().filter(|target| !target.count) {
                let Variable::Table(sources, side) = &target.variable else {
                    continue;
                };
                for &source in sources {
                    let uses = match (source, side, &target.key) {
                        (Source::Headers, Side::Value, Key::Name(name)) => {
                            by_header.entry(name.to_ascii_lowercase()).or_default()
                        }
                        _ => by_source.entry((source, *side)).or_default(),
                    };
                    uses.insert((chain.clone(), link.operator));
                    let screen = self
                        .screened
                        .get_mut(usize::from(source == Source::ResponseBody));
                    screen.map(|operators| operators.insert(link.operator));
                }
            }
        }
        let any_header = by_source
            .get(&(Source::Headers, Side::Value))
            .cloned()
            .unwrap_or_default();
        let of_source = |source| {
            [Side::Name, Side::Value].map(|side| {
                by_source
                    .remove(&(source, side))
                    .map(|uses| self.lens(uses))
            })
        };
        Lenses {
            by_source: Source::ALL.map(of_source).into(),
            by_header: by_header
                .into_iter()
                .map(|(name, own)| (name, self.lens(&own | &any_header)))
                .collect(),
        }
    }

    fn lens(&mut self, uses: Uses) -> u32 {
        if let Some(&index) = self.lens_indexes.get(&uses) {
            return index;
        }
        let all: Vec<_> = uses
            .iter()
            .map(|(chain, operator)| (chain.as_slice(), *operator))
            .collect();
        let nodes = self.nodes(&all);
        self.book.lenses.push(Lens {
            operators: all.iter().map(|&(_, operator)| operator as usize).collect(),
            trigger: nodes
                .iter()
                .fold(Classes::NONE, |all, node| all | node.trigger),
            nodes,
        });
        let index = self.book.lenses.len() as u32 - 1;
        self.lens_indexes.insert(uses, index);
        index
    }

    /// The tree for what is left of these chains, which are sorted.
    fn nodes(&self, uses: &[(&[Transform], u32)]) -> Vec<Node> {
        let mut nodes = Vec::new();
        for branch in uses.chunk_by(|a, b| a.0.first() == b.0.first()) {
            let Some(&transform) = branch.first().and_then(|(chain, _)| chain.first()) else {
                continue;
            };
            let rests = branch
                .iter()
                .map(|&(chain, operator)| (chain.get(1..).unwrap_or_default(), operator));
            let below = self.nodes(&rests.collect::<Vec<_>>());
            let least_len = |&(chain, operator): &(&[Transform], u32)| {
                let pooled = self.operators.get(operator as usize);
                let pooled = pooled.filter(|_| !chain.iter().any(|transform| transform.can_grow()));
                pooled.map_or(0, |pooled| pooled.requirement.least_len as u32)
            };
            nodes.push(Node {
                transform,
                below: below.len() as u32,
                trigger: below
                    .iter()
                    .fold(transform.trigger(), |all, node| all | node.trigger),
                least_len: branch.iter().map(least_len).min().unwrap_or(0),
                operators: branch
                    .iter()
                    .map(|&(_, operator)| operator as usize)
                    .collect(),
            });
            nodes.extend(below);
        }
        nodes
    }
}
