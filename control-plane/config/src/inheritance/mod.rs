//! A route takes each protection that it does not set from the route that would otherwise have had
//! the request.
//!
//! That need not be one route. Beside a protected `/admin/{*rest}` for all hosts, the `/{*rest}` of
//! one host inherits for some of its requests only. It is then divided into parts, each of which
//! becomes a route with one protection.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use crate::diagnostic::{Fault, at};
use crate::overlap::{Patterns, common, covers};
use crate::protection::InheritedKeys;
use crate::{HostPattern, Segment, schema};

/// Patterns such as `/a/{x}/{y}`, `/{x}/b/{y}` and `/{x}/{y}/c` double the number with each.
const MAX_DIVISIONS: usize = 100_000;

/// Requests that a written route selects.
#[derive(Clone, Copy)]
pub struct Selection<'a> {
    /// The route's place in `file.route`.
    pub route: usize,
    pub host: &'a HostPattern,
    pub path: &'a [Segment],
}

/// Requests with one route and one protection, except for those that a narrower part has.
#[derive(Clone)]
pub struct Part<'a> {
    pub route: usize,
    pub host: &'a HostPattern,
    pub path: Vec<Segment>,
    pub sources: InheritedKeys,
}

/// A part for each claim, and the narrower ones that are needed. No two claims may be the same.
pub fn parts<'a>(file: &schema::File, claims: &[Selection<'a>]) -> Result<Vec<Part<'a>>, Fault> {
    let mut by_host = BTreeMap::<_, Patterns<_>>::new();
    for claim in claims {
        (by_host.entry(claim.host).or_default()).insert(claim.path, *claim);
    }
    let (mut parts, mut allowance) = (Vec::new(), MAX_DIVISIONS);
    for (&host, own) in &by_host {
        let tables = Vec::from_iter(fallbacks(host).filter_map(|wider| by_host.get(&wider)));
        let written = own.overlapping(&[Segment::Rest]);
        let written = BTreeSet::from_iter(written.iter().map(|claim| claim.path));
        let mut pending = Vec::from_iter(written.iter().map(|path| path.to_vec()));
        let mut found = BTreeMap::new();
        while let Some(path) = pending.pop() {
            if found.contains_key(&path) {
                continue;
            }
            let is_written = written.contains(&path[..]);
            let (part, narrower) = resolve(file, (host, path), is_written, &tables);
            if !is_written {
                allowance = (allowance.checked_sub(1)).ok_or_else(|| too_tangled(part.route))?;
            }
            pending.extend(narrower);
            found.insert(part.path.clone(), part);
        }
        parts.extend(needed(file, found, &written));
    }
    Ok(parts)
}

/// The patterns whose routes are tried for a request to such a host, in that order.
pub fn fallbacks(host: &HostPattern) -> impl Iterator<Item = HostPattern> + use<> {
    let name = match host {
        HostPattern::Exact(name) => name.as_str(),
        HostPattern::Below(suffix) => &suffix[1..],
        HostPattern::Any => "",
    };
    let domains = (name.match_indices('.')).map(|(dot, _)| HostPattern::Below(name[dot..].into()));
    let mut all = Vec::from_iter([host.clone()].into_iter().chain(domains));
    all.extend((*host != HostPattern::Any).then_some(HostPattern::Any));
    all.into_iter()
}

/// What holds for the paths as a whole, and the narrower patterns for which it may not.
fn resolve<'a>(
    file: &schema::File,
    (host, path): (&'a HostPattern, Vec<Segment>),
    is_written: bool,
    tables: &[&Patterns<Selection<'a>>],
) -> (Part<'a>, Vec<Vec<Segment>>) {
    let (mut owner, mut sources, mut narrower) = (None, InheritedKeys::default(), Vec::new());
    for claim in tables.iter().flat_map(|table| table.overlapping(&path)) {
        let with_it = sources.or(file, claim.route);
        if covers(claim.path, &path) {
            owner = owner.or(Some(claim.route));
            sources = with_it;
        } else if owner.map_or(!is_written, |_| with_it != sources) {
            // It protects some of the paths, or an unwritten part would take them from it.
            narrower.extend(common(claim.path, &path));
        }
    }
    let part = Part {
        // Each path comes from one of the host's own claims, which therefore covers it.
        route: owner.unwrap_or_default(),
        host,
        path,
        sources,
    };
    (part, narrower)
}

/// Leaves out each unwritten part whose requests would fare the same in the one around it.
fn needed<'a>(
    file: &schema::File,
    found: BTreeMap<Vec<Segment>, Part<'a>>,
    written: &BTreeSet<&[Segment]>,
) -> Vec<Part<'a>> {
    let (mut kept, mut places) = (Vec::<Part<'a>>::new(), Patterns::default());
    // A pattern sorts after all that it covers.
    for part in found.into_values().rev() {
        let is_redundant = || {
            let mut around =
                (places.overlapping(&part.path).into_iter()).map(|&at: &usize| &kept[at]);
            around
                .find(|around| covers(&around.path, &part.path))
                .is_some_and(|a| a.route == part.route && a.sources.amounts_to(&part.sources, file))
        };
        if written.contains(&part.path[..]) || !is_redundant() {
            places.insert(&part.path, kept.len());
            kept.push(part);
        }
    }
    kept
}

fn too_tangled(route: usize) -> Fault {
    let message = format!(
        "routes overlap in more than {MAX_DIVISIONS} ways, too many to work out what each inherits"
    );
    Fault::new(at!["route", route, "path"], message)
        .help("set `waf_profile` and the gates that others have on this route too, or to `false`")
}
