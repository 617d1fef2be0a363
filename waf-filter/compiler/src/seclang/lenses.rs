//! Gathers what a program's rules do with each kind of value into its lenses.

use std::collections::{BTreeMap, BTreeSet};

use redan_engine::matching::Classes;
use redan_engine::seclang::{Key, Lens, Lenses, Node, Probe, Side, Source, Variable};
use redan_engine::transform::Transform;

use super::Compiler;
use super::probes::Placement;

pub type Uses = BTreeSet<Probe>;

/// Lenses and nodes share a screen with others of about their size. Most steps through a large automaton miss
/// the processor's cache, and few rules look at a request line, at most headers or at decoded Base64.
const MOST_LITERALS: [usize; 2] = [600, 2400];
/// With one for all larger ones, and one for response bodies.
pub const SCREENS: usize = MOST_LITERALS.len() + 2;

impl Compiler<'_> {
    pub(super) fn lenses<'r>(&mut self, placements: impl Iterator<Item = Placement<'r>>) -> Lenses {
        let mut by_source: BTreeMap<(Source, Side), Uses> = BTreeMap::new();
        let mut by_header: BTreeMap<String, Uses> = BTreeMap::new();
        for Placement { probe, targets } in placements {
            for target in targets {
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
                    uses.insert(probe.clone());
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
                    .map(|uses| self.lens(uses, source))
            })
        };
        Lenses {
            by_source: Source::ALL.map(of_source).into(),
            by_header: by_header
                .into_iter()
                .map(|(name, own)| (name, self.lens(&own | &any_header, Source::Headers)))
                .collect(),
        }
    }

    fn is_screened(&self, probe: &Probe) -> bool {
        (self.operators.get(probe.id as usize)).is_some_and(|own| own.requirement.rules_out_any())
    }

    /// Adds the operators to the screen that suits them, and returns its index.
    fn screen_for(&mut self, uses: &[(&[Transform], u32)], is_response: bool) -> u32 {
        let operators = uses
            .iter()
            .filter_map(|&(_, operator)| self.operators.get(operator as usize));
        let literals: usize = operators.map(|own| own.requirement.literals()).sum();
        let screen = match is_response {
            true => SCREENS - 1,
            false => MOST_LITERALS.partition_point(|&most| most < literals),
        };
        if let Some(operators) = self.screened.get_mut(screen) {
            operators.extend(uses.iter().map(|&(_, operator)| operator));
        }
        screen as u32
    }

    fn lens(&mut self, uses: Uses, source: Source) -> u32 {
        let key = (source == Source::ResponseBody, uses);
        if let Some(&index) = self.lens_indexes.get(&key) {
            return index;
        }
        let (is_response, uses) = (key.0, &key.1);
        let (screened, others): (Vec<_>, Vec<_>) =
            uses.iter().partition(|probe| self.is_screened(probe));
        let mut all = BTreeSet::new();
        all.extend(screened.iter().map(|probe| {
            // The screen pays no heed to case.
            let is_more = |t: &Transform| !matches!(t, Transform::Lowercase | Transform::Uppercase);
            let len = probe
                .transforms
                .iter()
                .rposition(is_more)
                .map_or(0, |last| last + 1);
            (probe.transforms.split_at(len).0, probe.id)
        }));
        let all = Vec::from_iter(all);
        let mut unscreened = Vec::from_iter(others.iter().map(|probe| probe.id));
        unscreened.dedup();
        let (nodes, screen) = (
            self.nodes(&all, is_response),
            self.screen_for(&all, is_response),
        );
        self.book.lenses.push(Lens {
            screen,
            operators: all.iter().map(|&(_, operator)| operator as usize).collect(),
            trigger: nodes
                .iter()
                .fold(Classes::NONE, |all, node| all | node.trigger),
            nodes,
            unscreened,
            probes: uses.iter().cloned().collect(),
        });
        let index = self.book.lenses.len() as u32 - 1;
        self.lens_indexes.insert(key, index);
        index
    }

    /// The tree for what is left of these chains, which are sorted.
    fn nodes(&mut self, uses: &[(&[Transform], u32)], is_response: bool) -> Vec<Node> {
        let mut nodes = Vec::new();
        for branch in uses.chunk_by(|a, b| a.0.first() == b.0.first()) {
            let Some(&transform) = branch.first().and_then(|(chain, _)| chain.first()) else {
                continue;
            };
            let rests = branch
                .iter()
                .map(|&(chain, operator)| (chain.get(1..).unwrap_or_default(), operator));
            let below = self.nodes(&rests.collect::<Vec<_>>(), is_response);
            let screen = self.screen_for(branch, is_response);
            let least_len = |&(chain, operator): &(&[Transform], u32)| {
                let pooled = self.operators.get(operator as usize);
                let pooled = pooled.filter(|_| !chain.iter().any(|transform| transform.can_grow()));
                pooled.map_or(0, |pooled| pooled.requirement.least_len as u32)
            };
            nodes.push(Node {
                transform,
                screen,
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
