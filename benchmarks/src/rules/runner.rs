//! The sides of a race: an engine in this process, or a proxy. Each goes on through its requests
//! where its last slice stopped, and checks every answer.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use redan_differential::{Engine, Message};
use rustix::time::{ClockId, clock_gettime};

use crate::check;
use crate::client::{Connection, Response};
use crate::origin::Origin;
use crate::proxy::Proxy;
use crate::race::Runner;
use crate::through::{CONNECTIONS, Script, Source, Through};
use crate::workload::Request;

pub const PAGE_BYTES: usize = 1024;
/// The rule that finds the workloads' injection.
const INJECTION_RULE: &str = "942100";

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
    let Response { status, .. } = Connection::open(proxy.address)?.exchange(&attack.to_bytes())?;
    ensure!(
        status == 403 && origin.take_received().requests == 0,
        "an injection in the last field was not blocked (status {status})"
    );
    Ok(())
}

/// A proxy's side of a race.
pub fn through<'a>(
    proxy: &'a Proxy,
    origin: &'a Origin,
    requests: &'a [Vec<u8>],
    expect: Expect,
) -> Result<Through<'a, Judged<'a>>> {
    // One large body is a slice's work by itself.
    let is_large = requests.iter().any(|request| request.len() > 8 * 1024);
    let connections = if is_large { 1 } else { CONNECTIONS };
    Through::new(proxy, origin, connections, Judged { requests, expect })
}

/// Requests in rotation, of which the origin sees those that pass.
pub struct Judged<'a> {
    requests: &'a [Vec<u8>],
    expect: Expect,
}

impl Script for Judged<'_> {
    fn request(&self, index: usize) -> Cow<'_, [u8]> {
        Cow::from(&self.requests[index % self.requests.len()])
    }

    fn check(&self, _: usize, response: &Response) -> Result<Source> {
        self.expect.check(response.status)?;
        if response.status != 200 {
            return Ok(Source::Proxy);
        }
        check::is_page(response, PAGE_BYTES)?;
        Ok(Source::Origin)
    }
}
