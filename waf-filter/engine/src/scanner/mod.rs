//! Runs the built-in signatures and the deny patterns on a value, in each of its decodings.

mod normalise;
mod own_site;
mod retrace;
mod scan;

pub(crate) use retrace::{retrace, unescaped};
pub(crate) use scan::{Hit, Matcher, Scanner};
