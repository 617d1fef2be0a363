//! The sides of a race: an engine in this process, or a proxy. Each goes on through its requests
//! where its last slice stopped, and checks every answer.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use redan_differential::{Engine, Message};
use rustix::time::{ClockId, clock_gettime};

use crate::client::Connection;
use crate::origin::{self, Origin};
use crate::proxy::Proxy;
use crate::workload::Request;

pub const PAGE_BYTES: usize = 1024;
/// The rule that finds the workloads' injection.
const INJECTION_RULE: &str = "942100";
/// The kernel adds to a thread's run time when the thread stops running.
const SETTLE: Duration = Duration::from_millis(10);

pub trait Runner {
    /// Handles requests for about this long, and at least one. Returns µs of CPU for each.
    fn work(&mut self, slice: Duration) -> Result<f64>;
}

/// What must become of the requests.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Expect {
    Pass,
    Block,
    /// Either, but by the rules: no limit or error may cut the work short.
    Verdict,
}

impl Expect {
    pub fn check(self, status: u16) -> Result<()> {
        let is_right = match self {
            Self::Pass => status == 200,
            Self::Block => status == 403,
            Self::Verdict => matches!(status, 200 | 403),
        };
        ensure!(is_right, "expected {self:?}, but got status {status}");
        Ok(())
    }
}

pub struct InProcess<'a> {
    engine: &'a dyn Engine,
    messages: &'a [Message],
    expect: Expect,
    position: usize,
    blocked: usize,
}

impl<'a> InProcess<'a> {
    pub fn new(engine: &'a dyn Engine, messages: &'a [Message], expect: Expect) -> Self {
        Self {
            engine,
            messages,
            expect,
            position: 0,
            blocked: 0,
        }
    }

    pub fn blocked_percent(&self) -> usize {
        100 * self.blocked / self.position.max(1)
    }
}

impl Runner for InProcess<'_> {
    fn work(&mut self, slice: Duration) -> Result<f64> {
        let cpu_time = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime));
        let (start, before, first) = (Instant::now(), cpu_time()?, self.position);
        while self.position == first || start.elapsed() < slice {
            let message = &self.messages[self.position % self.messages.len()];
            let refused = self.engine.judge(message).refused;
            self.expect.check(refused.unwrap_or(200))?;
            self.blocked += usize::from(refused.is_some());
            self.position += 1;
        }
        Ok((cpu_time()? - before).as_secs_f64() * 1e6 / (self.position - first) as f64)
    }
}

/// Proves that an engine reads a request to its end.
pub fn finds_injection(engine: &dyn Engine, attack: &Request) -> Result<()> {
    let verdict = engine.judge(&attack.to_message());
    ensure!(
        verdict.refused == Some(403) && verdict.rules.contains(INJECTION_RULE),
        "an injection in the last field was not blocked: {verdict:?}"
    );
    Ok(())
}

pub fn blocks_injection(proxy: &Proxy, origin: &Origin, attack: &Request) -> Result<()> {
    origin.take_received();
    let (status, _) = Connection::open(proxy.address)?.exchange(&attack.to_bytes())?;
    ensure!(
        status == 403 && origin.take_received().requests == 0,
        "an injection in the last field was not blocked (status {status})"
    );
    Ok(())
}

/// Sends a request on each connection, and then reads all the answers. Unlike wrk, it can run for
/// a fraction of a second and leaves no request in flight.
pub struct Through<'a> {
    proxy: &'a Proxy,
    origin: &'a Origin,
    connections: Vec<Connection>,
    requests: &'a [Vec<u8>],
    expect: Expect,
    position: usize,
}

impl<'a> Through<'a> {
    pub fn new(
        proxy: &'a Proxy,
        origin: &'a Origin,
        requests: &'a [Vec<u8>],
        expect: Expect,
    ) -> Result<Self> {
        // One large body is a slice's work by itself.
        let is_large = requests.iter().any(|request| request.len() > 8 * 1024);
        let connections = (0..if is_large { 1 } else { 16 })
            .map(|_| Connection::open(proxy.address))
            .collect::<Result<_>>()?;
        Ok(Self {
            proxy,
            origin,
            connections,
            requests,
            expect,
            position: 0,
        })
    }

    /// Returns how many requests passed.
    fn wave(&mut self) -> Result<u64> {
        for connection in &mut self.connections {
            connection.send(&self.requests[self.position % self.requests.len()])?;
            self.position += 1;
        }
        let mut passed = 0;
        for connection in &mut self.connections {
            let (status, body) = connection.receive()?;
            self.expect.check(status)?;
            if status == 200 {
                ensure!(
                    body == origin::page(PAGE_BYTES),
                    "the body is not the origin's"
                );
                passed += 1;
            }
        }
        Ok(passed)
    }
}

impl Runner for Through<'_> {
    fn work(&mut self, slice: Duration) -> Result<f64> {
        self.origin.take_received();
        let (start, before, first) = (Instant::now(), self.proxy.cpu_time()?, self.position);
        let mut passed = 0;
        while self.position == first || start.elapsed() < slice {
            passed += self.wave()?;
        }
        sleep(SETTLE);
        let spent = self.proxy.cpu_time()?.checked_sub(before);
        let spent = spent.context("a thread of the proxy ended, and its CPU time was lost")?;
        let forwarded = self.origin.take_received().requests;
        ensure!(
            forwarded == passed,
            "the origin saw {forwarded} of {passed} requests"
        );
        Ok(spent.as_secs_f64() * 1e6 / (self.position - first) as f64)
    }
}
