//! A keep-alive connection that sends prepared bytes.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

const LIMIT: Duration = Duration::from_secs(60);

pub struct Connection(TcpStream);

impl Connection {
    pub fn open(proxy: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(proxy)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(LIMIT))?;
        stream.set_write_timeout(Some(LIMIT))?;
        Ok(Self(stream))
    }

    /// Returns the status and the body.
    pub fn exchange(&mut self, request: &[u8]) -> Result<(u16, Vec<u8>)> {
        self.send(request)?;
        self.receive()
    }

    pub fn send(&mut self, request: &[u8]) -> Result<()> {
        self.0.write_all(request).context("sending the request")
    }

    pub fn receive(&mut self) -> Result<(u16, Vec<u8>)> {
        let mut bytes = Vec::new();
        let mut chunk = [0; 16 * 1024];
        loop {
            let read = self.0.read(&mut chunk).context("reading the response")?;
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
}
