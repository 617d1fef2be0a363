//! The keys under which a model knows a field. They are hashes, and part of its stored format.

use super::Features;
use crate::request::{Field, Fields, Place, Request, split_once};

/// One field of one request, without its name or its value.
#[derive(Clone, Copy, Debug)]
pub struct Observation {
    /// Stands for all fields of its kind, such as cookies.
    pub kind: u64,
    /// Stands for its name, without case, digits and places in arrays.
    pub field: u64,
    /// Stands for its name in requests with this method and path.
    pub at_path: u64,
    pub features: Features,
}

impl Observation {
    /// Stands for the names of all fields of its kind.
    pub fn names(&self) -> u64 {
        mix(self.kind, 0)
    }
}

/// Takes a request's fields in their order.
pub(crate) struct Observer {
    path: u64,
    /// The objects and elements that are open, with their keys.
    branches: Vec<(u32, u64)>,
}

/// FNV-1a.
const SEED: u64 = 0xcbf2_9ce4_8422_2325;

fn mix(hash: u64, byte: u8) -> u64 {
    (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
}

/// Without what some servers overlook in a name, or what counts the items of a list.
fn hash(start: u64, text: &[u8]) -> u64 {
    let rest = text
        .iter()
        .filter(|byte| !matches!(byte, 0..=b' ' | b'0'..=b'9' | b'[' | b']'));
    rest.fold(mix(start, 0xff), |hash, byte| {
        mix(hash, byte.to_ascii_lowercase())
    })
}

/// Equal for the usual spellings of a path. A segment with a digit in it is taken for an id.
fn path_key(request: &Request) -> u64 {
    let path = request
        .fields()
        .iter()
        .find(|field| field.place == Place::Path);
    let segments = path
        .map_or(&[][..], |field| request.value(field))
        .split(|byte| b"/\\".contains(byte));
    let method = match request.method() {
        b"HEAD" => b"GET",
        other => other,
    };
    let add = |key, segment| match split_once(segment, b';').0 {
        b"" | b"." => key,
        id if id.iter().any(u8::is_ascii_digit) => mix(key, 0),
        name => hash(key, name),
    };
    segments.fold(hash(SEED, method), add)
}

impl Observer {
    pub fn new(request: &Request) -> Self {
        Self {
            path: *request.memo.path_key.get_or_init(|| path_key(request)),
            branches: Vec::new(),
        }
    }

    /// Headers differ by browser and not by site, and files may hold anything, so neither is observed.
    #[inline]
    pub fn observe(&mut self, request: &Request, index: u32, field: &Field) -> Option<Observation> {
        let kind = match field.place {
            Place::Header | Place::PartHeader | Place::FileContent => return None,
            Place::Path => 1,
            Place::Query => 2,
            Place::Cookie => 3,
            Place::Form => 4,
            Place::Json | Place::JsonLiteral | Place::JsonBranch => 5,
            Place::XmlText | Place::XmlAttribute | Place::XmlMarkup | Place::XmlElement => 6,
            Place::FileName => 7,
            Place::Text => 8,
        };
        // Many frameworks merge a query, a form and JSON into one set of parameters.
        let root = mix(SEED, if matches!(kind, 4 | 5) { 2 } else { kind });
        let kind = mix(SEED, kind);
        while self
            .branches
            .pop_if(|(own, _)| *own != field.parent)
            .is_some()
        {}
        let parent = self.branches.last().map_or(root, |&(_, key)| key);
        let key = match request.name(field) {
            // The whole of a body.
            b"" if field.place.is_branch() && field.parent == Fields::NO_PARENT => root,
            name => hash(parent, name),
        };
        if field.place.is_branch() {
            self.branches.push((index, key));
            (key != root).then_some(())?;
        }
        Some(Observation {
            kind,
            field: key,
            at_path: key.rotate_left(32) ^ self.path,
            features: Features::of(request.value(field)),
        })
    }
}
