//! Proves that a set-up does its work before it is timed. An error page is fast too.

use std::net::SocketAddr;

use anyhow::{Result, ensure};

use crate::client::{Connection, Response};
use crate::origin::{self, Origin, Received};
use crate::plan::{Cell, Duty};
use crate::workload::Request;

const SAMPLE: usize = 10;
/// What a set-up must serve to count as started.
pub const READY_PATH: &str = "1/ready";

/// Checks a cell, and leaves a cache filled with all of its requests.
pub fn verify(cell: &Cell, proxy: SocketAddr, origin: &Origin) -> Result<()> {
    let workload = cell.workload;
    let fetch = |request: &Request| -> Result<Received> {
        origin.take_received();
        is_page(&exchange(proxy, request)?, workload.response_bytes)?;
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

    match cell.setup.duty {
        Duty::Forward => requests
            .take(SAMPLE)
            .try_for_each(|request| forward(&request)),
        Duty::Inspect => {
            requests
                .take(SAMPLE)
                .try_for_each(|request| forward(&request))?;
            let status = exchange(proxy, &workload.attack(0))?.status;
            ensure!(
                matches!(status, 400 | 403) && origin.take_received().requests == 0,
                "an injection in the last field was not blocked (status {status})"
            );
            Ok(())
        }
        Duty::ServeHits => requests.into_iter().try_for_each(|request| {
            forward(&request)?;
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

/// Sends the same bytes that wrk does.
fn exchange(proxy: SocketAddr, request: &Request) -> Result<Response> {
    Connection::open(proxy)?.exchange(&request.to_bytes())
}

/// Whether the proxy reaches the origin yet.
pub fn is_serving(proxy: SocketAddr) -> bool {
    let request = Request {
        head: format!(
            "GET /{READY_PATH} HTTP/1.1\r\nHost: store.example.com\r\n\
             User-Agent: redan-bench\r\n\r\n"
        ),
        body: Vec::new(),
    };
    matches!(exchange(proxy, &request), Ok(Response { status: 200, .. }))
}
