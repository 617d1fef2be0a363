//! From a request's path to a file. A path is only ever a key into the index, so no spelling of it
//! can reach anything else.

use percent_encoding::{AsciiSet, CONTROLS, percent_decode, percent_encode};

use crate::{File, Site};

pub const INDEX_PAGE: &[u8] = b"index.html";

/// Browsers read a backslash as a slash, and skip tabs and line ends.
const UNSAFE_IN_LOCATION: &AsciiSet = &CONTROLS.add(b' ').add(b'\\').add(b'#');

pub enum Found<'a> {
    File(&'a File),
    /// A folder with an index page, whose relative links need the final slash.
    FolderWithoutSlash,
    /// Nothing, under a name that could be a page of an application.
    NoPage,
    /// Nothing, under a name with an extension.
    NoAsset,
    /// A name that is never served.
    Hidden,
}

pub struct Target<'a> {
    path: &'a [u8],
    /// With its `?`, or empty.
    query: &'a [u8],
}

impl<'a> Target<'a> {
    pub fn new(target: &'a [u8]) -> Self {
        let end = target.iter().position(|&b| b == b'?');
        let (path, query) = target.split_at(end.unwrap_or(target.len()));
        Self { path, query }
    }

    fn segments(&self) -> impl Iterator<Item = &'a [u8]> {
        self.path.split(|&b| b == b'/').filter(|s| !s.is_empty())
    }

    /// The first `depth` segments are the route's.
    pub fn find<'s>(&self, site: &'s Site, depth: usize) -> Found<'s> {
        let mut key = Vec::with_capacity(self.path.len() + INDEX_PAGE.len());
        let mut has_extension = false;
        for segment in self.segments().skip(depth) {
            let start = key.len();
            key.extend(percent_decode(segment));
            let name = key.get(start..).unwrap_or_default();
            if name.starts_with(b".") && (start, name) != (0, b".well-known") {
                return Found::Hidden;
            }
            // Routing did not take `%2F` for a separator, so it must not become one here.
            if name.contains(&b'/') {
                return Found::NoPage;
            }
            has_extension = name.contains(&b'.');
            key.push(b'/');
        }

        let name = (key.strip_suffix(b"/")).filter(|_| !self.path.ends_with(b"/"));
        if let Some(file) = name.and_then(|name| site.get(name)) {
            return Found::File(file);
        }
        let page = name.and_then(|name| site.get(&[name, b".html"].concat()));
        key.extend(INDEX_PAGE);
        match (site.get(&key), page) {
            (Some(index), _) if self.path.ends_with(b"/") => Found::File(index),
            (Some(_), _) => Found::FolderWithoutSlash,
            (None, Some(page)) => Found::File(page),
            // Programs ask for what is under `.well-known`, and would take a page for an answer.
            (None, None) if key.starts_with(b".") => Found::Hidden,
            (None, None) if has_extension => Found::NoAsset,
            (None, None) => Found::NoPage,
        }
    }

    /// The same target with a final slash. It starts with exactly one slash, so it names no host.
    pub fn with_slash(&self) -> String {
        let mut location = "/".to_owned();
        for segment in self.segments() {
            location.extend(percent_encode(segment, UNSAFE_IN_LOCATION));
            location.push('/');
        }
        location.extend(percent_encode(self.query, UNSAFE_IN_LOCATION));
        location
    }
}
