//! How a proxy and its VMs are set up.

use crate::exchange::Hold;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fuel {
    Ignored,
    Counted,
}

#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub module: &'static [u8],
    pub workers: usize,
    /// VMs that are configured and tick, but get no request.
    pub idle_vms: usize,
    pub cluster: Option<&'static str>,
    /// What a pause on headers holds.
    pub header_hold: Hold,
    pub buffer_limit: usize,
    pub fuel: Fuel,
}
