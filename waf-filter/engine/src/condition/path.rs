//! Conditions on the path.

use serde::{Deserialize, Serialize};

use super::Match;
use crate::request::percent::hex;

/// In a compiled pattern: any text, and one whole segment.
const ANY: u8 = b'*';
const SEGMENT: u8 = 1;

/// A server runs such a file, and hands it the rest of the path.
const SCRIPTS: [&str; 16] = [
    ".php", ".php4", ".php5", ".php7", ".php8", ".pht", ".phtml", ".phar", ".asp", ".aspx",
    ".ashx", ".asmx", ".jsp", ".jspx", ".cfm", ".cgi",
];
/// These also end the names of projects, and are run only in a folder such as `cgi-bin`.
const CGI_SCRIPTS: [&str; 4] = [".pl", ".py", ".rb", ".sh"];
/// Some servers end the path here.
const ENDS: [&str; 4] = ["%00", "%3f", "%23", "::$"];
/// Windows and some frameworks drop these from the end of a name.
const PADDING: [&str; 10] = [
    ".", "%20", "%09", "%0a", "%0b", "%0c", "%0d", "%c2%a0", "%85", "%a0",
];

#[derive(Debug, Serialize, Deserialize)]
pub struct PathPattern {
    /// Without a final `/` or `/*`.
    start: Vec<u8>,
    takes_all_below: bool,
    names_a_file: bool,
}

/// The paths that servers may make of one.
pub(super) struct Readings {
    sent: Vec<u8>,
    /// In lower case. `None` if there are too many.
    all: Option<Vec<Vec<u8>>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Rigour {
    /// For the path as it was sent, where letter case matters.
    Exact,
    Certain,
    Possible,
}

impl PathPattern {
    /// In `text`, `*` is any text, `{name}` one segment, and a final `{*name}` all that remains.
    pub fn new(text: &str) -> Self {
        let segment = |step: &str| match step.strip_prefix('{') {
            Some(name) if name.starts_with('*') => vec![ANY],
            Some(_) => vec![SEGMENT],
            None => canonical(step.as_bytes()),
        };
        let whole = Vec::from_iter(text.split('/').map(segment)).join(&b'/');
        let below = whole.strip_suffix(b"/*");
        let bare = whole.strip_suffix(b"/").filter(|b| !b.ends_with(&[ANY]));
        let last = text.rsplit('/').next().unwrap_or_default();
        Self {
            start: below.or(bare).unwrap_or(&whole).to_vec(),
            takes_all_below: below.is_some(),
            names_a_file: last.contains('.'),
        }
    }

    /// Goes back to the last wildcard only, so the time is the product of the two lengths at most.
    fn matches(&self, path: &[u8], rigour: Rigour) -> bool {
        let takes_all_below =
            self.takes_all_below || (self.names_a_file && rigour == Rigour::Possible);
        let (mut pattern, mut rest) = (self.start.as_slice(), path);
        let mut retry = None;
        loop {
            (pattern, rest) = match (pattern, rest) {
                ([], [] | [b'/']) | ([ANY], _) => return true,
                ([], [b'/', ..]) if takes_all_below => return true,
                ([ANY, after @ ..], _) => *retry.insert((after, rest)),
                ([SEGMENT, after @ ..], [first, ..]) if *first != b'/' => {
                    let len = rest.iter().take_while(|&&byte| byte != b'/').count();
                    (after, rest.get(len..).unwrap_or_default())
                }
                ([wanted, after @ ..], [byte, more @ ..])
                    if wanted == byte
                        || (rigour != Rigour::Exact && wanted.eq_ignore_ascii_case(byte)) =>
                {
                    (after, more)
                }
                _ => match retry {
                    Some((after, [_, more @ ..])) => {
                        let taken = path.get(..path.len() - more.len()).unwrap_or_default();
                        // `/admin.php/a.css` is no style sheet.
                        if rigour == Rigour::Certain && more.starts_with(b"/") && is_script(taken) {
                            return false;
                        }
                        *retry.insert((after, more))
                    }
                    _ => return false,
                },
            };
        }
    }
}

impl Readings {
    pub fn of(path: &[u8]) -> Self {
        let all = redan_routing::path_readings(path).map(|found| {
            let trimmed = found.iter().filter_map(|reading| trimmed(reading));
            let trimmed = Vec::from_iter(trimmed);
            Vec::from_iter(found.iter().chain(&trimmed).map(|own| canonical(own)))
        });
        Self {
            sent: canonical(path),
            all,
        }
    }

    pub fn test(&self, patterns: &[PathPattern]) -> Match {
        let Some(all) = &self.all else {
            return Match::Maybe;
        };
        let matches = |path: &[u8], rigour| patterns.iter().any(|own| own.matches(path, rigour));
        if !all.iter().any(|path| matches(path, Rigour::Possible)) {
            return Match::No;
        }
        let climbs = |path: &[u8]| path.windows(3).any(|part| part == b"/..");
        let is_certain = matches(&self.sent, Rigour::Exact)
            && (all.iter()).all(|path| matches(path, Rigour::Certain) && !climbs(path));
        Match::of(is_certain, true)
    }
}

fn is_script(path: &[u8]) -> bool {
    let ends = |end: &&str| path.ends_with(end.as_bytes());
    SCRIPTS.iter().any(ends) || (CGI_SCRIPTS.iter().any(ends) && path.starts_with(b"/cgi"))
}

/// Without what some servers cut off, if that is anything.
fn trimmed(path: &[u8]) -> Option<Vec<u8>> {
    path.iter().find(|byte| b"%.:".contains(byte))?;
    let ends = ENDS.map(|end| memchr::memmem::find(path, end.as_bytes()));
    let kept = path.get(..ends.into_iter().flatten().min().unwrap_or(path.len()))?;
    let segments = kept.split(|&byte| byte == b'/').map(|mut name| {
        while let Some(bare) = PADDING.iter().find_map(|p| name.strip_suffix(p.as_bytes())) {
            name = bare;
        }
        name
    });
    Some(Vec::from_iter(segments).join(&b'/')).filter(|trimmed| trimmed != path)
}

/// One spelling for each character that clients escape as they please, and that no server routes by.
fn canonical(mut text: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(text.len());
    while let Some((&first, rest)) = text.split_first() {
        let escaped = (first == b'%').then(|| hex(rest, 2)).flatten();
        text = rest.get(escaped.map_or(0, |_| 2)..).unwrap_or_default();
        match escaped.map_or(first, |byte| byte as u8) {
            byte if byte.is_ascii_graphic() && escaped.is_none() => out.push(byte),
            byte if b"!\"$&'()+,:<=>@[]^`{|}".contains(&byte) => out.push(byte),
            byte => out.extend(format!("%{byte:02X}").bytes()),
        }
    }
    out
}
