//! The engine's host outside a proxy, with the client's origin tags.

use std::net::SocketAddr;
use std::time::Duration;

use redan_engine::{Host, Offline};

#[derive(Debug)]
pub struct Tagged(pub Offline, pub Vec<u8>);

impl Host for Tagged {
    fn origin_tags(&self) -> Vec<u8> {
        self.1.clone()
    }

    fn client(&self) -> Option<SocketAddr> {
        self.0.client()
    }

    fn server(&self) -> Option<SocketAddr> {
        self.0.server()
    }

    fn protocol(&self) -> Vec<u8> {
        self.0.protocol()
    }

    fn now(&self) -> Duration {
        self.0.now()
    }

    fn load(&self, slot: u16) -> Vec<u8> {
        self.0.load(slot)
    }

    fn update(&self, slot: u16, change: &mut dyn FnMut(&[u8]) -> Vec<u8>) {
        self.0.update(slot, change);
    }
}
