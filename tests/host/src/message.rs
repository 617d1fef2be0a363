//! What a test sends: the client's request and the origin's response.

use std::collections::BTreeMap;
use std::fmt;

/// A header list in order, with names in lower case.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Headers(pub Vec<(String, Vec<u8>)>);

impl Headers {
    /// The first value of `name`.
    pub fn bytes(&self, name: &str) -> Option<&[u8]> {
        let (_, value) = self.0.iter().find(|(n, _)| n.eq_ignore_ascii_case(name))?;
        Some(value)
    }

    /// The first value of `name`, which must be text.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).first().copied()
    }

    pub fn all(&self, name: &str) -> Vec<&str> {
        let named = self.0.iter().filter(|(n, _)| n.eq_ignore_ascii_case(name));
        named
            .map(|(_, value)| str::from_utf8(value).expect("a header that is text"))
            .collect()
    }

    pub fn add(&mut self, name: &str, value: impl AsRef<[u8]>) {
        self.0.push((name.to_lowercase(), value.as_ref().to_vec()));
    }

    pub fn remove(&mut self, name: &str) {
        self.0.retain(|(n, _)| !n.eq_ignore_ascii_case(name));
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<[u8]>) {
        self.remove(name);
        self.add(name, value);
    }

    pub(crate) fn to_wire(&self) -> Vec<u8> {
        let fields = || self.0.iter().flat_map(|(n, v)| [n.as_bytes(), v]);
        let mut wire = (self.0.len() as u32).to_le_bytes().to_vec();
        wire.extend(fields().flat_map(|field| (field.len() as u32).to_le_bytes()));
        for field in fields() {
            wire.extend_from_slice(field);
            wire.push(0);
        }
        wire
    }

    /// `None` for a list that is malformed or over Envoy's limits.
    pub(crate) fn from_wire(wire: &[u8]) -> Option<Self> {
        let mut headers = Self::default();
        if wire.is_empty() {
            return Some(headers);
        }
        let number = |at: usize| Some(u32::from_le_bytes(*wire.get(at..)?.first_chunk()?) as usize);
        let count = number(0).filter(|&count| count <= 1024 && wire.len() <= 1 << 20)?;
        let mut at = 4 + 8 * count;
        let mut field = |index: usize| {
            let field = wire.get(at..at + number(4 + 4 * index)?)?;
            at += field.len() + 1;
            Some(field)
        };
        for pair in 0..count {
            headers.add(str::from_utf8(field(2 * pair)?).ok()?, field(2 * pair + 1)?);
        }
        Some(headers)
    }
}

impl fmt::Debug for Headers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.0.iter().map(|(n, v)| (n, String::from_utf8_lossy(v)));
        f.debug_map().entries(text).finish()
    }
}

/// A message, and the chunks in which its body arrives.
#[derive(Clone, Debug, Default)]
pub(crate) struct Content {
    pub headers: Headers,
    pub chunks: Vec<Vec<u8>>,
    pub trailers: Option<Headers>,
    /// The sender never ends the message.
    pub unfinished: bool,
}

impl Content {
    pub fn ends_with_headers(&self) -> bool {
        self.chunks.is_empty() && self.ends_with_body()
    }

    pub fn ends_with_body(&self) -> bool {
        self.trailers.is_none() && !self.unfinished
    }
}

/// A client's request. It starts as HTTPS for `example.test`, on the route `default` and worker 0.
#[derive(Clone, Debug)]
pub struct Request {
    pub(crate) content: Content,
    pub(crate) properties: BTreeMap<String, Vec<u8>>,
    pub(crate) worker: usize,
    pub(crate) earlier_filter: Edits,
}

/// What a filter that is listed before the module does to each response that reaches it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Edits {
    pub headers: Headers,
    pub suffix: Vec<u8>,
}

impl Request {
    pub fn new(method: &str, path: impl AsRef<[u8]>) -> Self {
        let request = Self {
            content: Content::default(),
            properties: BTreeMap::new(),
            worker: 0,
            earlier_filter: Edits::default(),
        };
        request
            .header(":authority", "example.test")
            .header(":path", path)
            .header(":method", method)
            .header(":scheme", "https")
            .header("x-request-id", "00000000-0000-4000-8000-000000000001")
            .route("default")
            .property("source.address", "192.0.2.1:40000")
            .property("request.protocol", "HTTP/1.1")
    }

    pub fn get(path: impl AsRef<[u8]>) -> Self {
        Self::new("GET", path)
    }

    pub fn post(path: impl AsRef<[u8]>, body: impl AsRef<[u8]>) -> Self {
        Self::new("POST", path).body(body)
    }

    pub fn route(self, name: &str) -> Self {
        self.property("xds.route_name", name)
    }

    /// Sets one of Envoy's attributes, by its dotted path.
    pub fn property(mut self, path: &str, value: impl AsRef<[u8]>) -> Self {
        self.properties.insert(path.into(), value.as_ref().to_vec());
        self
    }

    /// An earlier filter sets this header on the response, after the module has passed it on.
    pub fn earlier_filter_sets(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.earlier_filter.headers.add(name, value);
        self
    }

    /// An earlier filter appends this to the response's body, and leaves its headers alone.
    pub fn earlier_filter_appends(mut self, suffix: impl AsRef<[u8]>) -> Self {
        self.earlier_filter.suffix = suffix.as_ref().to_vec();
        self
    }

    pub fn worker(mut self, worker: usize) -> Self {
        self.worker = worker;
        self
    }
}

const VIA_UPSTREAM: &str = "via_upstream";

/// The origin's response, or the one that Envoy's router makes for want of it.
#[derive(Clone, Debug)]
pub struct Response {
    pub(crate) content: Content,
    pub(crate) code_details: &'static str,
}

impl Response {
    pub fn new(status: u16) -> Self {
        let response = Self {
            content: Content::default(),
            code_details: VIA_UPSTREAM,
        };
        response.header(":status", status.to_string())
    }

    pub fn ok(body: impl AsRef<[u8]>) -> Self {
        Self::new(200).body(body)
    }

    /// Envoy's 503 for an origin that refuses the connection.
    pub fn unreachable() -> Self {
        let details = "upstream_reset_before_response_started{remote_connection_failure}";
        Self::from_router(503, details, "upstream connect error")
    }

    /// Envoy's 504 for an origin that does not answer in time.
    pub fn timeout() -> Self {
        Self::from_router(504, "response_timeout", "upstream request timeout")
    }

    fn from_router(status: u16, code_details: &'static str, text: &str) -> Self {
        let response = Self {
            code_details,
            ..Self::new(status)
        };
        response
            .header("content-length", text.len().to_string())
            .header("content-type", "text/plain")
            .body(text)
    }

    pub(crate) fn is_from_upstream(&self) -> bool {
        self.code_details == VIA_UPSTREAM
    }
}

macro_rules! content_builders {
    ($($message:ty),*) => {$(
        impl $message {
            /// Adds a header, after any of the same name.
            pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
                self.content.headers.add(name, value);
                self
            }

            /// Replaces a header, such as `:authority`.
            pub fn set_header(self, name: &str, value: impl AsRef<[u8]>) -> Self {
                self.without_header(name).header(name, value)
            }

            pub fn without_header(mut self, name: &str) -> Self {
                self.content.headers.remove(name);
                self
            }

            /// A body in one chunk. Add `content-length` yourself if the sender declares one.
            pub fn body(self, body: impl AsRef<[u8]>) -> Self {
                self.chunks(Some(body).filter(|body| !body.as_ref().is_empty()))
            }

            /// A body in exactly these chunks, which may be empty.
            pub fn chunks(mut self, chunks: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
                self.content.chunks = chunks.into_iter().map(|c| c.as_ref().to_vec()).collect();
                self
            }

            /// Cuts the body into chunks of `size` bytes.
            pub fn chunked(self, size: usize) -> Self {
                let body = self.content.chunks.concat();
                self.chunks(body.chunks(size))
            }

            /// With a trailer, no body chunk is marked as the last.
            pub fn trailer(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
                self.content.trailers.get_or_insert_default().add(name, value);
                self
            }

            /// The sender never ends the message, as in a stream or a cut connection.
            pub fn unfinished(mut self) -> Self {
                self.content.unfinished = true;
                self
            }

            /// The same message whole, cut in two at every offset (the last with an empty final
            /// chunk), byte by byte, and ended by trailers.
            pub fn splits(&self) -> Vec<Self> {
                let body = self.content.chunks.concat();
                let whole = self.clone().body(&body);
                let halves = (1..=body.len()).map(|at| {
                    self.clone().chunks([&body[..at], &body[at..]])
                });
                let others = [whole.clone().chunked(1), whole.clone().trailer("x-end", "1")];
                [whole].into_iter().chain(halves).chain(others).collect()
            }
        }
    )*};
}

content_builders!(Request, Response);
