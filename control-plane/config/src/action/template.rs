//! A path that is made of text and of the parameters of a route's `path`.

use std::collections::BTreeSet;

use crate::diagnostic::suggest;

/// RE2 has no `\10`.
const MAX_PARAMETERS: usize = 9;
const MAX_LENGTH: usize = 2048;

/// It starts with `/`. No value of a parameter gives it a `.` or `..` segment or completes an escape.
pub struct Template(pub Vec<Part>);

pub enum Part {
    /// Percent-encoded.
    Text(String),
    /// The request's segment at this position.
    Segment(usize),
    /// The request's segments from this position on, with the `/` before them. It comes last.
    Rest(usize),
}

impl Template {
    pub(super) fn parse(text: &str, path: &str) -> Result<Self, String> {
        if !text.starts_with('/') || text.len() > MAX_LENGTH {
            return Err(format!(
                "a path starts with `/`, and has at most {MAX_LENGTH} bytes"
            ));
        }
        let names: Vec<_> = path.split_terminator('/').skip(1).collect();
        let segments: Vec<_> = text.split('/').skip(1).collect();
        let mut parts = Vec::new();
        for (index, &segment) in segments.iter().enumerate() {
            let is_last = index + 1 == segments.len();
            if is_last && segment.starts_with("{*") && segment.ends_with('}') {
                parts.push(Part::Rest(position(segment, &names)?));
            } else if is_dots(segment) || segment.is_empty() && !is_last {
                return Err("a path cannot contain `//`, or `.` or `..` as a segment".to_owned());
            } else {
                parts.push(Part::Text("/".to_owned()));
                add_segment(segment, &names, &mut parts)?;
            }
        }
        let template = Self(parts);
        match template.positions().len() > MAX_PARAMETERS {
            true => Err(format!("at most {MAX_PARAMETERS} parameters can be used")),
            false => Ok(template),
        }
    }

    /// The prefix in place of all that comes before the path's rest.
    pub(super) fn below(prefix: &str, path: &str) -> Result<Self, String> {
        let last = path.split_terminator('/').next_back();
        let rest = last.filter(|segment| segment.starts_with("{*"));
        let rest = rest.ok_or("`prefix_rewrite` needs a `path` that ends with `/{*rest}`")?;
        Self::parse(&format!("{}/{rest}", prefix.trim_end_matches('/')), path)
    }

    /// Of the parameters that it uses.
    pub fn positions(&self) -> BTreeSet<usize> {
        let position = |part: &Part| match part {
            Part::Text(_) => None,
            Part::Segment(position) | Part::Rest(position) => Some(*position),
        };
        self.0.iter().filter_map(position).collect()
    }
}

fn is_dots(text: &str) -> bool {
    matches!(&*text.to_lowercase().replace("%2e", "."), "." | "..")
}

fn add_segment(segment: &str, names: &[&str], parts: &mut Vec<Part>) -> Result<(), String> {
    let mut remaining = segment;
    while let Some(start) = remaining.find('{') {
        let (before, from) = remaining.split_at(start);
        let (name, after) = from.split_at(from.find('}').ok_or("a `{` is not closed")? + 1);
        if name.starts_with("{*") {
            return Err(format!("`{name}` can only be the whole last segment"));
        }
        // A value may end in `.`, `%` or `%2`, or begin with `.` or `;`.
        let joint = after.split('{').next().unwrap_or_default();
        let is_set_off = joint.starts_with(['.', '-', '_', '~', ',', ':', '@']) && !is_dots(joint);
        if is_dots(before) || !after.is_empty() && !is_set_off {
            return Err(format!(
                "a value of `{name}` could run together with the text beside it: \
                 set it off as in `{name}.json` or `{name}-small`"
            ));
        }
        parts.push(Part::Text(encoded(before)?));
        parts.push(Part::Segment(position(name, names)?));
        remaining = after;
    }
    parts.push(Part::Text(encoded(remaining)?));
    Ok(())
}

fn position(name: &str, names: &[&str]) -> Result<usize, String> {
    let mut found = (0..names.len()).filter(|&position| names[position] == name);
    match (found.next(), found.next()) {
        (Some(position), None) => Ok(position),
        (Some(_), Some(_)) => Err(format!("`path` has `{name}` twice")),
        (None, _) => {
            let known = Vec::from_iter(names.iter().copied().filter(|n| n.starts_with('{')));
            let help = suggest(name, &known).map_or_else(String::new, |help| format!("; {help}"));
            Err(format!("`path` has no `{name}`{help}"))
        }
    }
}

pub(super) fn encoded(text: &str) -> Result<String, String> {
    let mut encoded = String::new();
    for (index, byte) in text.bytes().enumerate() {
        let is_escape = || {
            let digits = text.as_bytes().get(index + 1..index + 3);
            digits.is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
        };
        match byte {
            b' ' | 0x80.. => encoded += &format!("%{byte:02X}"),
            b'%' if is_escape() => encoded.push('%'),
            b'?' | b'#' => {
                let cause = "the request keeps its own query";
                return Err(format!(
                    "this path cannot contain `{}`: {cause}",
                    byte as char
                ));
            }
            _ if byte.is_ascii_alphanumeric() || b"-._~!$&'()*+,;=:@".contains(&byte) => {
                encoded.push(byte.into());
            }
            _ => {
                let shown = byte.escape_ascii();
                return Err(format!("write `{shown}` as `%{byte:02X}`"));
            }
        }
    }
    Ok(encoded)
}
