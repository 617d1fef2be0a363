//! Few patterns that cover the paths on which an exclusion is needed, and little else.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use redan_engine::masked_path;

pub const ANY: &str = "{id}";
pub const REST: &str = "{*rest}";
/// With this many paths that differ in one step only, that step is a name, as of a post.
const SIBLINGS: usize = 3;
const MAX_PATTERNS: usize = 8;
const MAX_HELD: usize = 256;
const MAX_STEPS: usize = 16;

type Segments = Vec<String>;
/// Two at most, which tell one from several.
type Clients = BTreeSet<IpAddr>;

#[derive(Clone, Default)]
pub struct Paths(BTreeMap<Segments, Clients>);

impl Paths {
    pub fn add(&mut self, path: &str, client: Option<IpAddr>) {
        let steps = path.split('/').skip(1).take(MAX_STEPS + 1).enumerate();
        let steps = steps.map(|(position, step)| match position {
            MAX_STEPS => REST,
            // What an audit record would mask may be a secret.
            _ if masked_path(step.as_bytes()) != step => ANY,
            1.. if is_id(step) => ANY,
            _ => step,
        });
        let steps: Segments = steps.map(str::to_owned).collect();
        self.put(steps, client);
        if self.0.len() > MAX_HELD {
            self.narrow_to(MAX_HELD / 2);
        }
    }

    pub fn absorb(&mut self, other: Self) {
        (other.0.into_iter()).for_each(|(steps, clients)| self.put(steps, clients));
    }

    /// Each with whether one client alone has needed it.
    pub fn patterns(mut self) -> Vec<(String, bool)> {
        self.narrow_to(MAX_PATTERNS);
        let pattern = |(steps, clients): (Segments, Clients)| {
            (format!("/{}", steps.join("/")), clients.len() == 1)
        };
        self.0.into_iter().map(pattern).collect()
    }

    fn put(&mut self, steps: Segments, clients: impl IntoIterator<Item = IpAddr>) {
        let wider = self.0.keys().find(|known| covers(known, &steps)).cloned();
        let known = self.0.entry(wider.unwrap_or(steps)).or_default();
        known.extend(clients);
        while known.len() > 2 {
            known.pop_last();
        }
    }

    fn narrow_to(&mut self, most: usize) {
        let depth = self.0.keys().map(Vec::len).max().unwrap_or_default();
        // The first step names a part of the site, such as `/admin`, and no item in it.
        (1..depth)
            .rev()
            .for_each(|position| self.merge_siblings(position));
        for kept in (0..depth).rev() {
            if self.0.len() > most {
                self.merge_below(kept);
            }
        }
        for steps in Vec::from_iter(self.0.keys().cloned()) {
            let clients = self.0.remove(&steps).unwrap_or_default();
            self.put(steps, clients);
        }
    }

    fn merge_siblings(&mut self, position: usize) {
        self.merge(SIBLINGS, |steps| {
            let mut family = steps.clone();
            if let Some(step) = family.get_mut(position).filter(|step| *step != REST) {
                *step = ANY.to_owned();
            }
            family
        });
    }

    fn merge_below(&mut self, kept: usize) {
        self.merge(2, |steps| match steps.len() > kept {
            true => [&steps[..kept], &[REST.to_owned()]].concat(),
            false => steps.clone(),
        });
    }

    /// Puts a family's pattern in place of its members, if it has at least so many.
    fn merge(&mut self, least: usize, family_of: impl Fn(&Segments) -> Segments) {
        let mut families = BTreeMap::<Segments, Vec<(Segments, Clients)>>::new();
        for (steps, clients) in std::mem::take(&mut self.0) {
            families
                .entry(family_of(&steps))
                .or_default()
                .push((steps, clients));
        }
        for (pattern, members) in families {
            if members.len() < least {
                self.0.extend(members);
            } else {
                self.put(
                    pattern,
                    members.into_iter().flat_map(|(_, clients)| clients),
                );
            }
        }
    }
}

fn is_id(step: &str) -> bool {
    !step.is_empty() && step.bytes().all(|byte| byte.is_ascii_digit())
}

fn covers(pattern: &[String], steps: &[String]) -> bool {
    match (pattern, steps) {
        ([first, ..], _) if first == REST => true,
        ([first, pattern @ ..], [step, steps @ ..]) => {
            (first == step || (first == ANY && step != REST && !step.is_empty()))
                && covers(pattern, steps)
        }
        _ => pattern.is_empty() && steps.is_empty(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patterns(paths: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
        let mut all = Paths::default();
        paths
            .into_iter()
            .for_each(|path| all.add(path.as_ref(), None));
        all.patterns()
            .into_iter()
            .map(|(pattern, _)| pattern)
            .collect()
    }

    #[test]
    fn only_what_varies_becomes_a_parameter() {
        assert_eq!(patterns(["/", "/login"]), ["/", "/login"]);
        assert_eq!(patterns(["/2026", "/a/b;session=1"]), ["/2026", "/a/{id}"]);
        assert_eq!(patterns(["/v2/posts/17/edit"]), ["/v2/posts/{id}/edit"]);
        assert_eq!(patterns(["/tag/a", "/tag/b"]), ["/tag/a", "/tag/b"]);
        assert_eq!(
            patterns(["/tag/a/new", "/tag/b/new", "/tag/c/new", "/about"]),
            ["/about", "/tag/{id}/new"]
        );
        assert_eq!(
            patterns(["/blog", "/search", "/wiki"]),
            ["/blog", "/search", "/wiki"]
        );
    }

    #[test]
    fn countless_paths_become_their_common_start() {
        let letters =
            |n: u32| n.to_string().replace(|c: char| c.is_ascii_digit(), "x") + &format!("{n:x}z");
        let deep = (0..3000).map(|n| {
            format!(
                "/wiki{}",
                format!("/{}", letters(n)).repeat(n as usize % 20 + 1)
            )
        });
        assert_eq!(
            patterns(deep.chain(["/login".to_owned()])),
            ["/login", "/wiki/{*rest}"]
        );
    }
}
