//! HTTP/1 byte by byte, for requests that a well-behaved client would not send.

use std::net::SocketAddr;

use http::{HeaderName, HeaderValue};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::client::tcp;
use crate::{Reply, patiently};

/// Sends exactly these bytes on a new connection.
pub async fn raw(address: SocketAddr, request: impl AsRef<[u8]>) -> Reply {
    let mut connection = Raw::connect(address).await;
    connection.write(request).await;
    connection.reply().await
}

pub struct Raw(BufReader<TcpStream>);

impl Raw {
    pub async fn connect(address: SocketAddr) -> Self {
        Self(BufReader::new(tcp(address).await))
    }

    /// A server may answer and close before it has read everything, so a failed write is no error.
    pub async fn write(&mut self, bytes: impl AsRef<[u8]>) {
        patiently("a write", self.0.write_all(bytes.as_ref()))
            .await
            .ok();
    }

    pub async fn read(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        patiently("bytes", self.0.read_exact(&mut bytes))
            .await
            .unwrap();
        bytes
    }

    /// Reads until the connection closes.
    pub async fn rest(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        patiently("the end", self.0.read_to_end(&mut bytes))
            .await
            .unwrap();
        bytes
    }

    async fn line(&mut self) -> Vec<u8> {
        let mut line = Vec::new();
        patiently("a line", self.0.read_until(b'\n', &mut line))
            .await
            .unwrap();
        assert!(line.ends_with(b"\n"), "the connection closed");
        line
    }

    /// Reads a status line and headers, as for HEAD, an upgrade or a stream.
    pub async fn head(&mut self) -> Reply {
        let mut bytes = Vec::new();
        while !bytes.ends_with(b"\r\n\r\n") {
            bytes.extend(self.line().await);
        }
        let mut fields = [httparse::EMPTY_HEADER; 128];
        let mut head = httparse::Response::new(&mut fields);
        head.parse(&bytes).unwrap();
        let field = |field: &httparse::Header<'_>| {
            let name: HeaderName = field.name.parse().unwrap();
            (name, HeaderValue::from_bytes(field.value).unwrap())
        };
        Reply {
            status: head.code.unwrap(),
            headers: head.headers.iter().map(field).collect(),
            ..Reply::default()
        }
    }

    /// Reads one chunk of a chunked body. The last is empty.
    pub async fn chunk(&mut self) -> Vec<u8> {
        let (_, size) = httparse::parse_chunk_size(&self.line().await)
            .unwrap()
            .unwrap();
        let chunk = self.read(size as usize).await;
        self.line().await;
        chunk
    }

    pub async fn reply(&mut self) -> Reply {
        let mut reply = self.head().await;
        let mut body = Vec::new();
        if matches!(reply.status, ..200 | 204 | 304) {
            return reply;
        } else if let Some(length) = reply.header("content-length") {
            body = self.read(length.parse().unwrap()).await;
        } else if reply.header("transfer-encoding").is_some() {
            while let chunk = self.chunk().await
                && !chunk.is_empty()
            {
                body.extend(chunk);
            }
        } else {
            body = self.rest().await;
        }
        reply.body = body.into();
        reply
    }
}
