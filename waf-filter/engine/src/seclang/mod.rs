//! SecLang rules at run time.
//!
//! Each value of a request goes through the screen once, which names the operators that may match
//! it. The rules then run in order, as they would anywhere, but a rule sees only those values, and
//! one without any is not run at all. A program with no lenses takes no such short cut, and is the
//! oracle for one that has them.

mod action;
mod collections;
mod evaluate;
mod evidence;
mod heavy;
mod lens;
mod log;
mod members;
mod operator;
mod program;
mod rule;
mod scalar;
mod state;
mod tables;
mod transaction;
mod variable;
mod xpath;

pub use collections::Collection;
pub use lens::{Lens, Lenses, Node};
pub use operator::{Comparison, LastPattern, Operator, TextTest, Verifier};
pub use program::{Mode, Processor, Program, Rulebook, Settings, Step};
pub use rule::{Action, Change, Control, Disruption, Link, Place, Removal, Rule, RuleSet};
pub use scalar::Scalar;
pub use state::{CAPTURES, Value};
pub(crate) use tables::BodyReport;
pub use tables::{Side, Source};
pub(crate) use transaction::{Context, Transaction};
pub use variable::{GEO_MEMBERS, Key, Part, Target, Text, Variable};
pub use xpath::XPath;
