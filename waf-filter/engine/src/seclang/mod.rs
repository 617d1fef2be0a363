//! SecLang rules as the compiler leaves them. `evaluator` runs them.

mod lens;
mod operator;
mod program;
mod rule;
mod scalar;
mod settings;
mod source;
mod value;
mod variable;
mod xpath;

pub use lens::{Lens, Lenses, Node, Probe};
pub use operator::{Comparison, LastPattern, Operator, TextTest, Verifier, Wrapped};
pub use program::{Instruction, Program, Rulebook, Update};
pub use rule::{Action, Change, Control, Disruption, Link, Place, Removal, Rule, RuleSet};
pub use scalar::Scalar;
pub use settings::{Mode, Processor, Settings};
pub use source::{Collection, Side, Source};
pub use value::{CAPTURES, Value};
pub use variable::{GEO_MEMBERS, Key, Part, Target, Text, Variable};
pub use xpath::XPath;
