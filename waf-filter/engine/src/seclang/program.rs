//! Compiled SecLang. Profiles share rules, operators and screens, and each has a [`Program`] that
//! lists the rules which can matter under its settings.

use serde::{Deserialize, Serialize};

use super::{Key, Lens, Lenses, Operator, Rule, Settings, Value};
use crate::matching::Screen;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rulebook {
    pub programs: Vec<Program>,
    pub rules: Vec<Rule>,
    pub operators: Vec<Operator>,
    /// The names of the `TX` slots, in lower case.
    pub slots: Vec<String>,
    /// Indexes of `slots`, in the order of their names.
    pub slots_by_name: Vec<u32>,
    pub constants: Vec<Value>,
    pub lenses: Vec<Lens>,
    /// Their patterns are numbered as `operators`.
    pub screens: Vec<Screen>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    pub settings: Settings,
    pub phases: [Vec<Instruction>; 5],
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Instruction {
    Rule {
        rule: u32,
        /// A probe without whose candidates the rule has no effect.
        gate: Option<u32>,
        /// The instruction after a match, if the rule skips.
        skip_to: Option<u32>,
    },
    /// All that is left of rules whose outcome the compiler knew: what becomes of these slots.
    Assign {
        updates: Box<[(u32, Update)]>,
        /// The rule, if a `ctl` may have removed it.
        removable: Option<u32>,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Update {
    /// To one of the rulebook's constants.
    Constant(u32),
    /// To the value of another slot.
    Copy(u32),
    /// By the value of another slot.
    Add(u32),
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

impl Key {
    #[inline(always)]
    pub fn selects(&self, name: &[u8], book: &Rulebook) -> bool {
        match self {
            Self::All => true,
            Self::Name(own) => own.as_bytes().eq_ignore_ascii_case(name),
            Self::Regex(index) => {
                matches!(book.operators.get(*index as usize), Some(Operator::Regex(p)) if p.is_match(name))
            }
        }
    }

    /// For exclusions, which a name must not earn by using up the backtracker's budget.
    #[inline]
    pub fn surely_selects(&self, name: &[u8], book: &Rulebook) -> bool {
        match self {
            Self::Regex(index) => (book.operators.get(*index as usize))
                .is_some_and(|operator| operator.decide(name, &Value::Unset) == Some(true)),
            _ => self.selects(name, book),
        }
    }
}
