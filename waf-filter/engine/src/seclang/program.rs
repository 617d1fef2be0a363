//! Compiled SecLang. Profiles share rules, operators and screens, and each has a [`Program`] that
//! lists the rules which can matter under its settings.

use serde::{Deserialize, Serialize};

use super::{Lens, Lenses, Operator, Rule, Value};
use crate::matching::Screen;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Rulebook {
    pub programs: Vec<Program>,
    pub rules: Vec<Rule>,
    pub operators: Vec<Operator>,
    /// The names of the `TX` slots, in lower case.
    pub slots: Vec<String>,
    /// Indexes of `slots`, in the order of their names.
    pub slots_by_name: Vec<u32>,
    pub lenses: Vec<Lens>,
    /// For requests and for response bodies. Their patterns are numbered as `operators`.
    pub screens: Vec<Screen>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Program {
    pub settings: Settings,
    pub phases: [Vec<Step>; 5],
    /// `None` to run every rule on every value.
    pub lenses: Option<Lenses>,
    /// Whether a rule after phase 2 reads the request body.
    pub keeps_body: bool,
    /// Whether a rule reads the response's status or headers, or may want its body.
    pub reads_response: bool,
    pub reads_response_body: bool,
    /// Whether a rule may use what another has captured.
    pub shares_captures: bool,
    /// Whether a rule reads `REQBODY_ERROR` or the like, and so decides on malformed bodies.
    pub judges_body_errors: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Step {
    Rule {
        rule: u32,
        /// An operator without whose candidates the rule has no effect.
        gate: Option<u32>,
        /// The step after a match, if the rule skips.
        skip_to: Option<u32>,
    },
    /// All that is left of rules whose outcome the compiler knew.
    Assign(Vec<(u32, Value)>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    On,
    DetectionOnly,
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Processor {
    Form,
    Multipart,
    Json,
    Xml,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub mode: Mode,
    pub request_body: bool,
    pub request_limit: u64,
    /// Bytes of a body outside its files.
    pub no_files_limit: u64,
    /// Whether a body past a limit is refused, or only flagged.
    pub rejects_large_request: bool,
    pub file_limit: u32,
    pub response_body: bool,
    pub response_limit: u32,
    pub rejects_large_response: bool,
    pub response_types: Vec<String>,
    pub web_app_id: String,
    /// How long a collection outlives its last change, in seconds.
    pub collection_timeout: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            mode: Mode::On,
            request_body: true,
            request_limit: u64::MAX,
            no_files_limit: u64::MAX,
            rejects_large_request: true,
            file_limit: u32::MAX,
            response_body: false,
            response_limit: 512 << 10,
            rejects_large_response: false,
            response_types: vec!["text/plain".to_owned(), "text/html".to_owned()],
            web_app_id: "default".to_owned(),
            collection_timeout: 3600,
        }
    }
}

impl Rulebook {
    /// The slot of a name in lower case.
    pub(crate) fn slot(&self, name: &[u8]) -> Option<usize> {
        let name_of = |slot: &u32| self.slots.get(*slot as usize).map(String::as_bytes);
        let position = self
            .slots_by_name
            .binary_search_by_key(&Some(name), name_of)
            .ok()?;
        Some(*self.slots_by_name.get(position)? as usize)
    }
}
