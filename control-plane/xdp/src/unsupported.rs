//! The filter on a system without XDP, where none can be made.

use std::time::Duration;

use anyhow::{Result, bail};
use ipnet::IpNet;

use crate::Listener;

pub enum Filter {}

impl Filter {
    pub fn load(_: usize) -> Result<Self> {
        bail!("only Linux has XDP")
    }

    pub fn attach(&mut self, _: &str) -> Result<()> {
        match *self {}
    }

    pub fn set_scope(&mut self, _: &[Listener], _: &[IpNet]) -> Result<()> {
        match *self {}
    }

    pub fn set_ban(&mut self, _: IpNet, _: Duration) -> Result<()> {
        match *self {}
    }

    pub fn dropped(&self) -> u64 {
        match *self {}
    }
}
