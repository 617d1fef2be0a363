//! The current connection or request, as a filter sees it.

use std::cell::Cell;
use std::ops::Range;

use redan_filter_api::{
    Attribute, Connection, Direction, Error, HeaderMap, Headers, Result, Stream,
};

use crate::abi::{BodyPart, EnvoyStream};
use crate::envoy::Envoy;
use crate::scope::{Object, StreamState, current};

/// Envoy's numbers for attributes.
const REQUEST_PROTOCOL: u32 = 10;
const RESPONSE_SIZE: u32 = 21;
const SOURCE_ADDRESS: u32 = 24;
const DESTINATION_ADDRESS: u32 = 26;
const PEER_CERTIFICATE_DIGEST: u32 = 38;
const ROUTE_NAME: u32 = 61;

fn with_stream<T>(read: impl FnOnce(&StreamState) -> Option<T>) -> Option<T> {
    read(current()?.scope.stream()?)
}

fn succeed(change: impl FnOnce(&StreamState) -> bool) -> Result<()> {
    with_stream(|stream| change(stream).then_some(())).ok_or(Error::BadArgument)
}

fn edit(map: HeaderMap, change: impl FnOnce(&EnvoyStream) -> bool) -> Result<()> {
    succeed(|StreamState { envoy, .. }| {
        let is_changed = change(envoy);
        if is_changed && map == HeaderMap::Request {
            envoy.clear_route_cache();
        }
        is_changed
    })
}

/// Envoy would write a line break to the wire, where it begins another header.
pub fn is_valid_field((name, value): (&[u8], &[u8])) -> bool {
    let has_break = |text: &[u8]| {
        (text.iter()).fold(false, |found, byte| {
            found | matches!(byte, b'\r' | b'\n' | 0)
        })
    };
    !has_break(name) && !has_break(value)
}

/// The name that Wasm would give it, so that one log format serves both runtimes.
fn state_key(name: &str) -> String {
    ["wasm.", name].concat()
}

impl Connection for Envoy {
    fn attribute(&self, attribute: Attribute) -> Option<Vec<u8>> {
        let scope = current()?.scope;
        let StreamState {
            envoy, local_reply, ..
        } = match (&scope.object, attribute) {
            (Object::Stream(stream), _) => stream,
            (Object::Connection(connection), Attribute::SourceAddress) => {
                return Some(connection.peer()?.to_string().into());
            }
            _ => return None,
        };
        match attribute {
            Attribute::RouteName => envoy.text_attribute(ROUTE_NAME),
            Attribute::ClusterName => envoy.cluster_name(),
            Attribute::SourceAddress => envoy.text_attribute(SOURCE_ADDRESS),
            Attribute::DestinationAddress => envoy.text_attribute(DESTINATION_ADDRESS),
            Attribute::UntrustedPeer => envoy.filter_state("redan.client"),
            Attribute::RequestProtocol => envoy.text_attribute(REQUEST_PROTOCOL),
            Attribute::RbacResult => {
                envoy.dynamic_metadata("envoy.filters.http.rbac", "enforced_engine_result")
            }
            Attribute::FilterMetadata => envoy.dynamic_metadata_names(),
            Attribute::ClientCertificate => {
                let digest = envoy.text_attribute(PEER_CERTIFICATE_DIGEST)?;
                Some(vec![u8::from(!digest.is_empty())])
            }
            Attribute::ResponseDetails => {
                Some((local_reply.borrow().clone()).unwrap_or_else(|| b"via_upstream".into()))
            }
            Attribute::ResponseSize => {
                Some(envoy.number_attribute(RESPONSE_SIZE)?.to_le_bytes().into())
            }
        }
    }
}

impl Stream for Envoy {
    const STREAMS_REPLIES: bool = true;

    fn headers(&self, map: HeaderMap) -> Result<Headers> {
        with_stream(|stream| stream.envoy.headers(map)).ok_or(Error::NotFound)
    }

    fn header(&self, map: HeaderMap, name: &str) -> Option<Vec<u8>> {
        with_stream(|stream| stream.envoy.header(map, name))
    }

    fn add_header(&self, map: HeaderMap, name: &[u8], value: &[u8]) -> Result<()> {
        edit(map, |envoy| {
            is_valid_field((name, value)) && envoy.add_header(map, name, value)
        })
    }

    fn set_header(&self, map: HeaderMap, name: &str, value: &[u8]) -> Result<()> {
        let name = name.as_bytes();
        edit(map, |envoy| {
            is_valid_field((name, value)) && envoy.set_header(map, name, Some(value))
        })
    }

    fn remove_header(&self, map: HeaderMap, name: &[u8]) -> Result<()> {
        edit(map, |envoy| envoy.set_header(map, name, None))
    }

    fn replace_headers(&self, map: HeaderMap, pairs: &[(&[u8], &[u8])]) -> Result<()> {
        let old = self.headers(map)?;
        edit(map, |envoy| {
            pairs.iter().copied().all(is_valid_field)
                && old
                    .iter()
                    .all(|(name, _)| envoy.set_header(map, name, None))
                && (pairs.iter()).all(|(name, value)| envoy.add_header(map, name, value))
        })
    }

    fn body(&self, direction: Direction, range: Range<usize>) -> Result<Vec<u8>> {
        with_stream(|stream| Some(stream.read(direction, range))).ok_or(Error::NotFound)
    }

    /// Envoy can only take bytes from a part's start, and add them at its end.
    fn replace_body(&self, direction: Direction, size: usize, bytes: &[u8]) -> Result<()> {
        succeed(|stream| {
            let (envoy, rest) = (&stream.envoy, stream.read(direction, size..usize::MAX));
            let drain = |part| match envoy.body_len(part) {
                0 => true,
                len => envoy.drain_body(part, len),
            };
            let append = |bytes: &[u8]| {
                bytes.is_empty() || envoy.append_body(BodyPart::Received(direction), bytes)
            };
            stream.parts(direction).all(drain) && append(bytes) && append(&rest)
        })
    }

    fn route_metadata(&self, filter: &str, key: &str) -> Option<Vec<u8>> {
        with_stream(|stream| stream.envoy.route_metadata(filter, key))
    }

    fn filter_state(&self, name: &str) -> Option<Vec<u8>> {
        with_stream(|stream| stream.envoy.filter_state(&state_key(name)))
    }

    /// Some Envoys take a second write for a bug, so one that changes nothing is left out.
    fn set_filter_state(&self, name: &str, value: &[u8]) -> Result<()> {
        let key = state_key(name);
        succeed(|StreamState { envoy, .. }| {
            envoy.filter_state(&key).as_deref() == Some(value)
                || envoy.set_filter_state(&key, value)
        })
    }
}

impl StreamState {
    pub fn has_paused(&self, direction: Direction) -> &Cell<bool> {
        let [request, response] = &self.has_paused;
        match direction {
            Direction::Request => request,
            Direction::Response => response,
        }
    }

    /// What a filter is shown of a body, in order. The rest of Envoy's buffer is not its own.
    fn parts(&self, direction: Direction) -> impl Iterator<Item = BodyPart> {
        let has_earlier =
            self.has_paused(direction).get() && !self.envoy.received_is_buffered(direction);
        let earlier = has_earlier.then_some(BodyPart::Buffered(direction));
        earlier.into_iter().chain([BodyPart::Received(direction)])
    }

    pub fn body_len(&self, direction: Direction) -> usize {
        self.parts(direction)
            .map(|part| self.envoy.body_len(part))
            .sum()
    }

    fn read(&self, direction: Direction, range: Range<usize>) -> Vec<u8> {
        let len = (range.end.min(self.body_len(direction))).saturating_sub(range.start);
        let (mut skip, mut copy) = (range.start, Vec::with_capacity(len));
        for part in self.parts(direction).filter(|_| len > 0) {
            self.envoy.read_body(part, &mut skip, len, &mut copy);
        }
        copy
    }
}
