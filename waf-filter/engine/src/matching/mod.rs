//! Finding which of many patterns match a value, while looking at most bytes only once.

mod automaton;
mod bits;
mod classes;
mod literals;
mod pattern;
mod pcre;
mod recent;
mod screen;

pub use automaton::{MAX_STATES, count_states};
pub use bits::Bits;
pub use classes::Classes;
pub use literals::Literals;
pub use pattern::Pattern;
pub use pcre::PcreError;
pub(crate) use recent::Recent;
pub use screen::{Condition, Screen, ScreenData, Sighting, Term};
