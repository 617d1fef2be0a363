//! Redan's engine and libmodsecurity, set up alike. The tests of this crate compare what they
//! match, and the benchmarks how long they take.

mod crs;
mod modsecurity;
mod redan;
mod samples;

use std::collections::BTreeSet;

pub use crs::{Crs, Enforcement, Settings};
pub use modsecurity::{Library, ModSecurity};
pub use redan::Redan;
pub use samples::Samples;

/// An HTTP/1.1 request, and the answer if the response phases are to run.
#[derive(Clone, Debug, Default)]
pub struct Message {
    pub method: String,
    pub target: String,
    /// Names are in lower case, as Envoy gives them.
    pub headers: Vec<(String, Vec<u8>)>,
    pub body: Vec<u8>,
    pub response: Option<Response>,
}

#[derive(Clone, Debug)]
pub struct Response {
    pub status: u16,
    pub content_type: &'static str,
    pub body: Vec<u8>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Verdict {
    pub refused: Option<u16>,
    /// The ids of the rules that matched and log.
    pub rules: BTreeSet<String>,
}

pub trait Engine {
    /// Runs phases 1 and 2, and all five for a message with a response.
    fn judge(&self, message: &Message) -> Verdict;
}
