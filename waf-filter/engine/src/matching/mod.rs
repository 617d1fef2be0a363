//! Finding which of many patterns match a value, while looking at most bytes only once.

mod bits;
mod classes;
mod literals;
mod pattern;
mod screen;

pub use bits::Bits;
pub use classes::Classes;
pub use literals::Literals;
pub use pattern::Pattern;
pub use screen::{Condition, Screen, ScreenData, Sighting, Watch};
