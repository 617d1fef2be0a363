//! A keep-alive connection that sends prepared bytes.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::tls::Tls;

const LIMIT: Duration = Duration::from_secs(60);

pub struct Connection(BufReader<Box<dyn Stream>>);

trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

pub struct Response {
    pub status: u16,
    /// The status line and the headers, as they came.
    pub head: String,
    pub body: Vec<u8>,
}

/// Calls Redan's admin port, which must answer 200.
pub fn post(admin: SocketAddr, path: &str, body: &serde_json::Value) -> Result<serde_json::Value> {
    let body = body.to_string();
    let head = format!("POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json");
    let request = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    let response = Connection::open(admin)?.exchange(request.as_bytes())?;
    ensure!(
        response.status == 200,
        "{path}: {:.300}",
        String::from_utf8_lossy(&response.body)
    );
    Ok(serde_json::from_slice(&response.body)?)
}

impl Connection {
    pub fn open(proxy: SocketAddr) -> Result<Self> {
        Self::secured(proxy, None)
    }

    pub fn secured(proxy: SocketAddr, tls: Option<&Tls>) -> Result<Self> {
        let stream = TcpStream::connect(proxy)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(LIMIT))?;
        stream.set_write_timeout(Some(LIMIT))?;
        let stream: Box<dyn Stream> = match tls {
            Some(tls) => {
                let mut client = tls.client()?;
                client.complete_io(&mut &stream)?;
                Box::new(rustls::StreamOwned::new(client, stream))
            }
            None => Box::new(stream),
        };
        Ok(Self(BufReader::with_capacity(16 * 1024, stream)))
    }

    pub fn exchange(&mut self, request: &[u8]) -> Result<Response> {
        self.send(request)?;
        self.receive()
    }

    pub fn send(&mut self, request: &[u8]) -> Result<()> {
        (self.0.get_mut().write_all(request)).context("sending the request")
    }

    pub fn receive(&mut self) -> Result<Response> {
        Response::read(&mut self.0).context("reading the response")
    }
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        (self.head.lines().filter_map(|line| line.split_once(':')))
            .find(|(found, _)| found.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.trim())
    }

    fn read(input: &mut impl BufRead) -> Result<Self> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            let read = input.read_line(&mut head)?;
            ensure!(read > 0, "the proxy closed the connection");
        }
        let mut response = Self {
            status: head.split(' ').nth(1).unwrap_or_default().parse()?,
            head,
            body: Vec::new(),
        };
        response.body = match response.header("content-length") {
            Some(length) => read_bytes(input, length.parse()?)?,
            None => {
                let is_chunked = response.header("transfer-encoding") == Some("chunked");
                ensure!(is_chunked, "it has neither a length nor chunks");
                read_chunks(input)?
            }
        };
        Ok(response)
    }
}

fn read_chunks(input: &mut impl BufRead) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    loop {
        let mut line = String::new();
        input.read_line(&mut line)?;
        let length = usize::from_str_radix(line.trim_end(), 16)?;
        body.extend(read_bytes(input, length)?);
        ensure!(read_bytes(input, 2)? == b"\r\n", "a chunk does not end");
        if length == 0 {
            return Ok(body);
        }
    }
}

fn read_bytes(input: &mut impl Read, length: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    input.read_exact(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_ends_where_its_length_or_its_chunks_say() {
        let mut wire: &[u8] = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n\
            a\r\n0123456789\r\n1\r\n!\r\n0\r\n\r\n\
            HTTP/1.1 404 Not Found\r\ncontent-length: 2\r\n\r\nno\
            HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\ncut";
        assert_eq!(Response::read(&mut wire).unwrap().body, b"0123456789!");
        let second = Response::read(&mut wire).unwrap();
        assert_eq!((second.status, &second.body[..]), (404, &b"no"[..]));
        assert!(Response::read(&mut wire).is_err());
    }
}
