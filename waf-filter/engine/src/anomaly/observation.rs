//! The keys under which a model knows a field. They are hashes, and part of its stored format.

use super::Features;
use crate::request::{Field, Fields, Place, Request};

/// One field of one request, without its name or its value.
#[derive(Clone, Copy, Debug)]
pub struct Observation {
    /// Stands for all fields of its kind, such as cookies.
    pub kind: u64,
    /// Stands for its name, without digits and places in arrays.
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

fn hash(start: u64, text: &[u8]) -> u64 {
    let rest = text.iter().filter(|byte| !byte.is_ascii_digit());
    rest.fold(mix(start, 0xff), |hash, &byte| mix(hash, byte))
}

impl Observer {
    /// A segment with a digit in it is taken for an id.
    pub fn new(request: &Request) -> Self {
        let segments = request.path().split(|&byte| byte == b'/');
        let add = |path, segment: &[u8]| match segment.iter().any(u8::is_ascii_digit) {
            true => mix(path, 0),
            false => hash(path, segment),
        };
        Self {
            path: *(request.memo.path_key)
                .get_or_init(|| segments.fold(hash(SEED, request.method()), add)),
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
        let kind = mix(SEED, kind);
        while self
            .branches
            .pop_if(|(own, _)| *own != field.parent)
            .is_some()
        {}
        let parent = match field.parent {
            Fields::NO_PARENT => kind,
            _ => self.branches.last().map_or(kind, |&(_, key)| key),
        };
        let key = hash(parent, request.name(field));
        if field.place.is_branch() {
            self.branches.push((index, key));
        }
        Some(Observation {
            kind,
            field: key,
            at_path: key.rotate_left(32) ^ self.path,
            features: Features::of(request.value(field)),
        })
    }
}
