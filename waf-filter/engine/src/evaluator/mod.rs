//! Runs SecLang rules on a request.
//!
//! Each value of a request goes through the screen once, which names the operators that may match
//! it. The rules then run in order, as they would anywhere, but a rule sees only those values, and
//! one without any is not run at all. A program with no lenses takes no such short cut, and is the
//! oracle for one that has them.

mod action;
mod candidates;
mod collections;
mod evaluate;
mod evidence;
mod exclusions;
mod facts;
mod in_turns;
mod log;
mod members;
mod scalars;
mod state;
mod tables;
mod transaction;
mod values;
mod viewer;

pub(crate) use facts::Context;
pub(crate) use tables::BodyReport;
pub(crate) use transaction::Transaction;
