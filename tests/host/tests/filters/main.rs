//! The built modules, run in the test host.

mod cache;
mod fuel;
mod waf;
