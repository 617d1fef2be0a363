//! Which path patterns have paths in common.

use std::collections::BTreeMap;

use crate::Segment;

/// The pattern of the paths that match both patterns, if there are any.
pub fn common(a: &[Segment], b: &[Segment]) -> Option<Vec<Segment>> {
    match (a, b) {
        ([Segment::Rest, ..], other) | (other, [Segment::Rest, ..]) => Some(other.to_vec()),
        ([], []) => Some(Vec::new()),
        ([x, a @ ..], [y, b @ ..]) if x == y || x.max(y) == &Segment::Parameter => {
            Some([vec![x.min(y).clone()], common(a, b)?].concat())
        }
        _ => None,
    }
}

/// Whether every path of `narrow` matches `wide` too.
pub fn covers(wide: &[Segment], narrow: &[Segment]) -> bool {
    match (wide, narrow) {
        ([Segment::Rest, ..], _) | ([], []) => true,
        ([x, wide @ ..], [y, narrow @ ..]) => {
            (x == y || *x == Segment::Parameter && *y != Segment::Rest) && covers(wide, narrow)
        }
        _ => false,
    }
}

/// Values by pattern, so that a file with many routes is not searched once for each.
pub struct Patterns<T> {
    value: Option<T>,
    below: BTreeMap<Segment, Self>,
}

impl<T> Default for Patterns<T> {
    fn default() -> Self {
        Self {
            value: None,
            below: BTreeMap::new(),
        }
    }
}

impl<T> Patterns<T> {
    pub fn insert(&mut self, pattern: &[Segment], value: T) {
        let leaf = (pattern.iter()).fold(self, |tree, segment| {
            tree.below.entry(segment.clone()).or_default()
        });
        leaf.value = Some(value);
    }

    /// Those that share a path with the pattern, the most specific first.
    pub fn overlapping(&self, pattern: &[Segment]) -> Vec<&T> {
        let mut found = Vec::new();
        self.collect(pattern, &mut found);
        found
    }

    fn collect<'a>(&'a self, pattern: &[Segment], found: &mut Vec<&'a T>) {
        match pattern {
            [] => found.extend(&self.value),
            [Segment::Rest, ..] => {
                found.extend(&self.value);
                return (self.below.values()).for_each(|tree| tree.collect(pattern, found));
            }
            [Segment::Parameter, later @ ..] => {
                let trees = self.below.range(..Segment::Rest);
                trees.for_each(|(_, tree)| tree.collect(later, found));
            }
            [literal, later @ ..] => {
                let trees = [literal, &Segment::Parameter].map(|segment| self.below.get(segment));
                (trees.into_iter().flatten()).for_each(|tree| tree.collect(later, found));
            }
        }
        found.extend((self.below.get(&Segment::Rest)).and_then(|tree| tree.value.as_ref()));
    }
}
