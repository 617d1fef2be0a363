//! Proves that a set-up does its work before it is timed. An error page is fast too.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::origin::{self, Origin, Received};
use crate::plan::{Cell, Duty};
use crate::workload::Request;

const SAMPLE: usize = 10;

/// Checks a cell, and leaves a cache filled with all of its requests.
pub fn verify(cell: &Cell, proxy: SocketAddr, origin: &Origin) -> Result<()> {
    let workload = cell.workload;
    let fetch = |request: &Request| -> Result<Received> {
        origin.take_received();
        let (status, body) = exchange(proxy, request)?;
        ensure!(status == 200, "an ordinary request got status {status}");
        ensure!(
            body == origin::page(workload.response_bytes),
            "the body is not the origin's"
        );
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
            let (status, _) = exchange(proxy, &workload.attack())?;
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

/// Sends the same bytes that wrk does, and returns the status and the body.
fn exchange(proxy: SocketAddr, request: &Request) -> Result<(u16, Vec<u8>)> {
    let mut stream = TcpStream::connect(proxy)?;
    stream.set_read_timeout(Some(Duration::from_secs(30)))?;
    stream.write_all(&request.to_bytes())?;

    let mut bytes = Vec::new();
    let mut chunk = [0; 16 * 1024];
    loop {
        let read = stream.read(&mut chunk).context("reading the response")?;
        ensure!(read > 0, "the proxy closed the connection in mid-response");
        bytes.extend_from_slice(&chunk[..read]);

        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut response = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(head_length) = response.parse(&bytes)? else {
            continue;
        };
        let length = (response.headers.iter())
            .find(|header| header.name.eq_ignore_ascii_case("content-length"))
            .context("the response has no Content-Length")?;
        let body = &bytes[head_length..];
        if body.len() >= str::from_utf8(length.value)?.parse()? {
            return Ok((response.code.unwrap_or_default(), body.to_vec()));
        }
    }
}

/// Whether the proxy reaches the origin yet.
pub fn is_serving(proxy: SocketAddr) -> bool {
    let request = Request {
        head: "GET /1/ready HTTP/1.1\r\nHost: store.example.com\r\nUser-Agent: redan-bench\r\n\r\n"
            .into(),
        body: String::new(),
    };
    matches!(exchange(proxy, &request), Ok((200, _)))
}
