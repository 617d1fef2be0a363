//! Proves that a set-up does its work before it is timed. An error page is fast too.

use std::cell::RefCell;

use anyhow::{Result, ensure};

use crate::client::Response;
use crate::origin::{self, Origin, Received};
use crate::proxy::Proxy;
use crate::workload::{Request, Workload};

const SAMPLE: usize = 10;

/// The work that a set-up must be seen to do before its time counts.
#[derive(Clone, Copy, PartialEq)]
pub enum Duty {
    Forward,
    Inspect,
    ServeHits,
    ServeFiles,
}

impl Duty {
    pub fn forwards(self) -> bool {
        matches!(self, Self::Forward | Self::Inspect)
    }
}

/// It leaves a cache filled with all of the workload's requests.
pub fn verify(workload: &Workload, duty: Duty, proxy: &Proxy, origin: &Origin) -> Result<()> {
    let connection = RefCell::new(proxy.connect()?);
    let exchange = |request: &Request| connection.borrow_mut().exchange(&request.to_bytes());
    let fetch = |request: &Request| -> Result<Received> {
        origin.take_received();
        is_page(&exchange(request)?, workload.response_bytes)?;
        Ok(origin.take_received())
    };
    let forward = |request: &Request| -> Result<()> {
        let received = fetch(request)?;
        let sent = Received {
            requests: 1,
            body_bytes: request.body.len(),
        };
        ensure!(
            received == sent,
            "the origin got {received:?}, not {sent:?}"
        );
        Ok(())
    };
    let requests = (0..workload.distinct).map(|index| workload.request(index));

    match duty {
        Duty::ServeFiles => requests
            .into_iter()
            .try_for_each(|request| fetch(&request).map(drop)),
        Duty::Forward => requests
            .take(SAMPLE)
            .try_for_each(|request| forward(&request)),
        Duty::Inspect => {
            requests
                .take(SAMPLE)
                .try_for_each(|request| forward(&request))?;
            let status = exchange(&workload.attack(0))?.status;
            ensure!(
                matches!(status, 400 | 403) && origin.take_received().requests == 0,
                "an injection in the last field was not blocked (status {status})"
            );
            Ok(())
        }
        Duty::ServeHits => requests.into_iter().try_for_each(|request| {
            fetch(&request)?;
            ensure!(
                fetch(&request)?.requests == 0,
                "a repeated request was not a cache hit"
            );
            Ok(())
        }),
    }
}

/// Checks that a response is the origin's page of this size.
pub fn is_page(response: &Response, size: usize) -> Result<()> {
    let status = response.status;
    ensure!(status == 200, "an ordinary request got status {status}");
    ensure!(
        response.body == origin::page(size),
        "the body is not the origin's"
    );
    Ok(())
}
