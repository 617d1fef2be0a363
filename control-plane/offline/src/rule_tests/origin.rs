//! The application behind the WAF. It answers 200, except that `POST /reflect` answers as its JSON
//! body says.

use std::io::{self, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use http::{HeaderName, HeaderValue};
use parking_lot::Mutex;

use super::format::WrittenResponse;
use crate::http1::{Head, Response, first};

pub fn answer(method: &[u8], target: &[u8], body: &[u8], planned: Option<Response>) -> Response {
    let path = target.split(|byte| *byte == b'?').next();
    let mut response = match planned {
        Some(planned) => planned,
        None if method == b"POST" && path == Some(b"/reflect") => reflect(body),
        None => Response::empty(200),
    };
    if !(200..600).contains(&response.status) {
        response = complaint("the status must be from 200 to 599");
    }
    let Response {
        status,
        headers,
        body,
    } = &mut response;
    headers.retain(|(name, value)| {
        let is_valid = HeaderName::try_from(name).is_ok() && HeaderValue::from_bytes(value).is_ok();
        is_valid && name != "content-length" && name != "transfer-encoding"
    });
    if !body.is_empty() && first(headers, "content-type").is_none() {
        headers.push(("content-type".into(), "text/plain; charset=utf-8".into()));
    }
    if Response::has_body(*status, method) {
        headers.push(("content-length".into(), body.len().to_string().into()));
    } else {
        body.clear();
    }
    response
}

fn reflect(json: &[u8]) -> Response {
    match serde_json::from_slice::<WrittenResponse>(json) {
        Ok(written) => written.into_response(),
        Err(error) => complaint(&error.to_string()),
    }
}

fn complaint(cause: &str) -> Response {
    Response {
        body: format!("cannot reflect this: {cause}\n").into(),
        ..Response::empty(400)
    }
}

/// The origin on a loopback port. Its threads end with the process.
#[derive(Clone)]
pub struct Server {
    pub address: SocketAddr,
    planned: Arc<Mutex<Option<Response>>>,
}

impl Server {
    pub fn start() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let server = Self {
            address: listener.local_addr()?,
            planned: Arc::default(),
        };
        let shared = server.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = shared.clone();
                thread::spawn(move || server.serve(&stream));
            }
        });
        Ok(server)
    }

    /// Sets the answer to the next request, and returns the one that was set.
    pub fn plan(&self, response: Option<Response>) -> Option<Response> {
        let mut planned = self.planned.lock();
        std::mem::replace(&mut planned, response)
    }

    fn serve(&self, mut stream: &TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut input = BufReader::new(stream);
        loop {
            let head = Head::read(&mut input)?;
            let body = head.read_body(&mut input)?.unwrap_or_default();
            let response = answer(head.word(0), head.word(1), &body, self.plan(None));
            stream.write_all(&response.to_bytes())?;
        }
    }
}
