//! A route's `path`.

use std::str::FromStr;

const MAX_LENGTH: usize = 512;

/// In order of specificity.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Segment {
    /// In lower case, and percent-encoded as it is in a normalised request.
    Literal(String),
    /// `{name}`: one segment.
    Parameter,
    /// `{*name}`: all that remains, which may be nothing.
    Rest,
}

/// Equal patterns match the same paths. Of two that match a path, the smaller is the more specific.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PathPattern(Vec<Segment>);

impl PathPattern {
    pub fn segments(&self) -> &[Segment] {
        &self.0
    }
}

impl FromStr for PathPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !text.starts_with('/') {
            return Err("a path starts with `/`".to_owned());
        }
        if text.len() > MAX_LENGTH {
            return Err(format!("a path is at most {MAX_LENGTH} bytes long"));
        }
        let segments = text.split_terminator('/').skip(1).map(segment);
        let segments: Vec<_> = segments.collect::<Result<_, _>>()?;
        if segments.iter().rev().skip(1).any(|s| *s == Segment::Rest) {
            return Err("`{*rest}` can only end a path".to_owned());
        }
        Ok(Self(segments))
    }
}

fn segment(text: &str) -> Result<Segment, String> {
    if let Some(inner) = text.strip_prefix('{').and_then(|t| t.strip_suffix('}')) {
        let (name, segment) = match inner.strip_prefix('*') {
            Some(name) => (name, Segment::Rest),
            None => (inner, Segment::Parameter),
        };
        if name.is_empty()
            || !name
                .chars()
                .all(|c| c.is_alphanumeric() || "_-".contains(c))
        {
            return Err(format!("write `{text}` like `{{id}}` or `{{*rest}}`"));
        }
        return Ok(segment);
    }
    if matches!(text, "" | "." | "..") {
        return Err("`//`, `.` and `..` never match: paths are normalised first".to_owned());
    }
    if let Some(name) = text.strip_prefix(':') {
        return Err(format!("write a parameter as `{{{name}}}`"));
    }
    literal(text).map(Segment::Literal)
}

fn literal(text: &str) -> Result<String, String> {
    let mut encoded = String::new();
    for byte in text.bytes() {
        let cause = match byte {
            b' ' | 0x80.. => {
                encoded += &format!("%{byte:02x}");
                continue;
            }
            _ if byte.is_ascii_alphanumeric() || b"-._~!$&'()+,=:@".contains(&byte) => {
                encoded.push(byte.to_ascii_lowercase().into());
                continue;
            }
            b'*' => "to match everything below a path, end it with `/{*rest}`",
            b'{' | b'}' => "a parameter is a whole segment, as in `/users/{id}`",
            b'%' => "write the character itself instead of its escape",
            b'?' | b'#' => "routes match the path without its query",
            _ => "it is not routed on",
        };
        let shown = byte.escape_ascii();
        return Err(format!("a path cannot contain `{shown}`: {cause}"));
    }
    Ok(encoded)
}
