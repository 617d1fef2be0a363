//! A proxy as a side of a race. It sends a request on each of the next 16 connections, or on all,
//! and then reads the answers. Unlike wrk, it can run for a fraction of a second and leaves no request
//! in flight.

use std::borrow::Cow;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::check::{self, Duty};
use crate::client::{Connection, Response};
use crate::origin::Origin;
use crate::proxy::Proxy;
use crate::race::Runner;
use crate::workload::Workload;

pub const CONNECTIONS: usize = 16;
/// The kernel adds to a thread's run time when the thread stops running.
const SETTLE: Duration = Duration::from_millis(10);

/// An endless row of requests, and what must become of each.
pub trait Script {
    fn request(&self, index: usize) -> Cow<'_, [u8]>;
    /// Checks an answer, and says who must have given it.
    fn check(&self, index: usize, response: &Response) -> Result<Source>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Origin,
    Proxy,
}

/// A workload's requests in rotation.
pub struct Rotation {
    requests: Vec<Vec<u8>>,
    response_bytes: usize,
    source: Source,
}

impl Rotation {
    pub fn new(workload: &Workload, duty: Duty) -> Self {
        let requests = (0..workload.distinct).map(|index| workload.request(index).to_bytes());
        Self {
            requests: requests.collect(),
            response_bytes: workload.response_bytes,
            source: if duty.forwards() {
                Source::Origin
            } else {
                Source::Proxy
            },
        }
    }
}

impl Script for Rotation {
    fn request(&self, index: usize) -> Cow<'_, [u8]> {
        Cow::from(&self.requests[index % self.requests.len()])
    }

    fn check(&self, _: usize, response: &Response) -> Result<Source> {
        check::is_page(response, self.response_bytes).map(|()| self.source)
    }
}

pub struct Through<'a, S> {
    proxy: &'a Proxy,
    origin: &'a Origin,
    connections: Vec<Connection>,
    at_once: usize,
    script: S,
    position: usize,
}

/// What some requests took.
#[derive(Clone, Copy, Default)]
pub struct Spent {
    requests: usize,
    cpu: Duration,
    clock: Duration,
}

impl Spent {
    pub fn cpu_micros(&self) -> f64 {
        self.cpu.as_secs_f64() * 1e6 / self.requests as f64
    }

    pub fn per_second(&self) -> f64 {
        self.requests as f64 / self.clock.as_secs_f64()
    }
}

impl<'a, S: Script> Through<'a, S> {
    pub fn new(
        proxy: &'a Proxy,
        origin: &'a Origin,
        connections: usize,
        script: S,
    ) -> Result<Self> {
        let connections = (0..connections)
            .map(|_| proxy.connect())
            .collect::<Result<_>>()?;
        Ok(Self {
            proxy,
            origin,
            connections,
            at_once: CONNECTIONS,
            script,
            position: 0,
        })
    }

    /// Each wave uses every connection.
    pub fn all_at_once(mut self) -> Self {
        self.at_once = self.connections.len();
        self
    }

    /// Sends waves for about this long, and at least one. Adds what they took to `spent`.
    pub fn spend(&mut self, slice: Duration, spent: &mut Spent) -> Result<()> {
        let (before, start, first) = (self.proxy.cpu_time()?, Instant::now(), self.position);
        while self.position == first || start.elapsed() < slice {
            self.wave(self.at_once)?;
        }
        spent.clock += start.elapsed();
        spent.requests += self.position - first;
        sleep(SETTLE);
        let cpu = self.proxy.cpu_time()?.checked_sub(before);
        spent.cpu += cpu.context("a thread of the proxy ended, and its CPU time was lost")?;
        Ok(())
    }

    /// How many requests have been sent.
    pub fn position(&self) -> usize {
        self.position
    }

    /// Sends the script up to this position, untimed.
    pub fn advance_to(&mut self, end: usize) -> Result<()> {
        while self.position < end {
            self.wave(end - self.position)?;
        }
        Ok(())
    }

    fn wave(&mut self, most: usize) -> Result<()> {
        self.origin.take_received();
        let count = self.connections.len();
        let width = most.min(count).min(self.at_once);
        let indices = self.position..self.position + width;
        for index in indices.clone() {
            self.connections[index % count].send(&self.script.request(index))?;
        }
        let mut due = 0;
        for index in indices {
            let response = self.connections[index % count].receive()?;
            due += u64::from(self.script.check(index, &response)? == Source::Origin);
        }
        self.position += width;
        let seen = self.origin.take_received().requests;
        ensure!(
            seen == due,
            "the origin saw {seen} of {width} requests, but should have seen {due}"
        );
        Ok(())
    }
}

impl<S: Script> Runner for Through<'_, S> {
    fn work(&mut self, slice: Duration) -> Result<f64> {
        let mut spent = Spent::default();
        self.spend(slice, &mut spent)?;
        Ok(spent.cpu_micros())
    }
}
