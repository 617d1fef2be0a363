//! Handles to Envoy's objects. Each is emptied when its object goes, and does nothing from then on.

use std::cell::Cell;
use std::net::SocketAddr;
use std::ptr;
use std::time::Duration;

use redan_filter_api::{Direction, HeaderMap, Headers};

use super::functions::{Functions, Ptr, functions};
use super::{Buffer, copy, lend};

const DYNAMIC_METADATA: u32 = 0;
const ROUTE_METADATA: u32 = 1;

/// It is neither `Send` nor `Sync`, so its object's own thread makes every call.
pub(super) struct Handle(pub Cell<Ptr>);

impl Handle {
    pub fn with<T>(&self, call: impl FnOnce(&Functions, Ptr) -> T) -> Option<T> {
        let object = self.0.get();
        Some(call(functions().filter(|_| !object.is_null())?, object))
    }

    pub fn empty(&self) {
        self.0.set(ptr::null_mut());
    }
}

/// Calls one of Envoy's functions on a handle's object. `None` if that is gone.
macro_rules! call {
    ($handle:expr, $function:ident($($argument:expr),*)) => {
        // SAFETY: the object is alive, or the handle would be empty, and is of the type that the
        // function takes. Envoy reads the arguments during the call, and keeps none.
        $handle.with(|envoy, object| unsafe { (envoy.$function)(object, $($argument),*) })
    };
}
pub(super) use call;

/// Copies what `get` points to, if it succeeds.
fn fetch(get: impl FnOnce(&mut Buffer<'_>) -> Option<bool>) -> Option<Vec<u8>> {
    let mut value = Buffer::NULL;
    get(&mut value)?.then(|| value.bytes().to_vec())
}

/// `fill` is given room for the `count` that Envoy has just told.
fn fetch_all<T: Clone>(
    count: Option<usize>,
    blank: T,
    fill: impl FnOnce(*mut T) -> Option<bool>,
) -> Option<Vec<T>> {
    let mut all = vec![blank; count?];
    (all.is_empty() || fill(all.as_mut_ptr())?).then_some(all)
}

/// A filter's configuration, for as long as Envoy is creating it.
pub struct EnvoyConfig {
    pub(super) handle: Handle,
    pub is_http: bool,
}

/// One filter on one request.
pub struct EnvoyStream(pub(super) Handle);

/// Envoy holds a body in two parts.
#[derive(Clone, Copy)]
pub enum BodyPart {
    /// The chunk of the current hook.
    Received(Direction),
    /// What was paused before it, or what the router keeps for a retry.
    Buffered(Direction),
}

impl BodyPart {
    fn code(self) -> u32 {
        match self {
            Self::Received(direction) => 2 * direction as u32,
            Self::Buffered(direction) => 2 * direction as u32 + 1,
        }
    }
}

impl EnvoyStream {
    pub fn header_count(&self, map: HeaderMap) -> usize {
        call!(self.0, http_get_headers_size(map as u32)).unwrap_or(0)
    }

    pub fn headers(&self, map: HeaderMap) -> Option<Headers> {
        let count = call!(self.0, http_get_headers_size(map as u32));
        let fill = |room| call!(self.0, http_get_headers(map as u32, room));
        Some(copy(&fetch_all(count, [Buffer::NULL; 2], fill)?))
    }

    pub fn header(&self, map: HeaderMap, name: &str) -> Option<Vec<u8>> {
        let (name, no_count) = (Buffer::of(name), ptr::null_mut());
        fetch(|value| {
            call!(
                self.0,
                http_get_header(map as u32, name, value, 0, no_count)
            )
        })
    }

    pub fn add_header(&self, map: HeaderMap, name: &[u8], value: &[u8]) -> bool {
        let (name, value) = (Buffer::of(name), Buffer::of(value));
        call!(self.0, http_add_header(map as u32, name, value)) == Some(true)
    }

    /// `None` removes the header.
    pub fn set_header(&self, map: HeaderMap, name: &[u8], value: Option<&[u8]>) -> bool {
        let (name, value) = (Buffer::of(name), value.map_or(Buffer::NULL, Buffer::of));
        call!(self.0, http_set_header(map as u32, name, value)) == Some(true)
    }

    pub fn clear_route_cache(&self) {
        call!(self.0, http_clear_route_cache());
    }

    pub fn body_len(&self, part: BodyPart) -> usize {
        call!(self.0, http_get_body_size(part.code())).unwrap_or(0)
    }

    /// Whether the two parts are one, as after an earlier filter has paused the body.
    pub fn received_is_buffered(&self, direction: Direction) -> bool {
        let is_same = match direction {
            Direction::Request => call!(self.0, http_received_buffered_request_body()),
            Direction::Response => call!(self.0, http_received_buffered_response_body()),
        };
        is_same == Some(true)
    }

    /// Skips up to `skip` bytes and counts them off, then appends to `copy` until that has `len`.
    pub fn read_body(&self, part: BodyPart, skip: &mut usize, len: usize, copy: &mut Vec<u8>) {
        let count = call!(self.0, http_get_body_chunks_size(part.code()));
        let fill = |room| call!(self.0, http_get_body_chunks(part.code(), room));
        for chunk in fetch_all(count, Buffer::NULL, fill).unwrap_or_default() {
            let (skipped, rest) = chunk.bytes().split_at(chunk.len.min(*skip));
            *skip -= skipped.len();
            copy.extend(rest.split_at(rest.len().min(len - copy.len())).0);
        }
    }

    pub fn drain_body(&self, part: BodyPart, len: usize) -> bool {
        call!(self.0, http_drain_body(part.code(), len)) == Some(true)
    }

    pub fn append_body(&self, part: BodyPart, bytes: &[u8]) -> bool {
        call!(self.0, http_append_body(part.code(), Buffer::of(bytes))) == Some(true)
    }

    pub fn text_attribute(&self, id: u32) -> Option<Vec<u8>> {
        fetch(|value| call!(self.0, http_filter_get_attribute_string(id, value)))
    }

    pub fn number_attribute(&self, id: u32) -> Option<u64> {
        let mut value = 0;
        call!(self.0, http_filter_get_attribute_int(id, &mut value))?.then_some(value)
    }

    pub fn cluster_name(&self) -> Option<Vec<u8>> {
        fetch(|value| call!(self.0, http_get_cluster_name(value)))
    }

    pub fn route_metadata(&self, filter: &str, key: &str) -> Option<Vec<u8>> {
        self.metadata(ROUTE_METADATA, filter, key)
    }

    pub fn dynamic_metadata(&self, filter: &str, key: &str) -> Option<Vec<u8>> {
        self.metadata(DYNAMIC_METADATA, filter, key)
    }

    fn metadata(&self, source: u32, filter: &str, key: &str) -> Option<Vec<u8>> {
        let (filter, key) = (Buffer::of(filter), Buffer::of(key));
        fetch(|value| call!(self.0, http_get_metadata_string(source, filter, key, value)))
    }

    /// The namespaces of the dynamic metadata and their keys, joined by zero bytes.
    pub fn dynamic_metadata_names(&self) -> Option<Vec<u8>> {
        let count = call!(self.0, http_get_metadata_namespaces_count(DYNAMIC_METADATA));
        let fill = |room| call!(self.0, http_get_metadata_namespaces(DYNAMIC_METADATA, room));
        let mut names = Vec::new();
        for filter in fetch_all(count, Buffer::NULL, fill)? {
            let count = call!(
                self.0,
                http_get_metadata_keys_count(DYNAMIC_METADATA, filter)
            );
            let fill = |room| {
                call!(
                    self.0,
                    http_get_metadata_keys(DYNAMIC_METADATA, filter, room)
                )
            };
            let keys = fetch_all(count, Buffer::NULL, fill).unwrap_or_default();
            names.extend([filter].into_iter().chain(keys).map(Buffer::bytes));
        }
        Some(names.join(&0))
    }

    pub fn filter_state(&self, name: &str) -> Option<Vec<u8>> {
        fetch(|value| call!(self.0, http_get_filter_state_bytes(Buffer::of(name), value)))
    }

    pub fn set_filter_state(&self, name: &str, value: &[u8]) -> bool {
        let (name, value) = (Buffer::of(name), Buffer::of(value));
        call!(self.0, http_set_filter_state_bytes(name, value)) == Some(true)
    }

    /// This and the next three can call any hook of any stream before they return.
    pub fn send_local_reply(
        &self,
        status: u16,
        headers: &[(&[u8], &[u8])],
        body: &[u8],
        details: &str,
    ) {
        let all = lend(headers.iter().copied());
        let (body, details) = (Buffer::of(body), Buffer::of(details));
        call!(
            self.0,
            http_send_response(status.into(), all.as_ptr(), all.len(), body, details)
        );
    }

    pub fn send_headers<'a>(
        &self,
        headers: impl IntoIterator<Item = (&'a [u8], &'a [u8])>,
        ends: bool,
    ) {
        let all = lend(headers);
        call!(
            self.0,
            http_send_response_headers(all.as_ptr(), all.len(), ends)
        );
    }

    pub fn send_data(&self, bytes: &[u8], ends: bool) {
        call!(self.0, http_send_response_data(Buffer::of(bytes), ends));
    }

    pub fn resume(&self, direction: Direction) {
        match direction {
            Direction::Request => call!(self.0, http_filter_continue_decoding()),
            Direction::Response => call!(self.0, http_filter_continue_encoding()),
        };
    }

    /// Sends a request without a body, which is cancelled with this stream. Returns its id.
    pub fn call(
        &self,
        cluster: &str,
        headers: &[(&[u8], &[u8])],
        timeout: Duration,
    ) -> Option<u64> {
        let (all, mut id) = (lend(headers.iter().copied()), 0);
        let (cluster, millis) = (Buffer::of(cluster), timeout.as_millis() as u64);
        let (start, len) = (all.as_ptr(), all.len());
        let result = call!(
            self.0,
            http_filter_http_callout(&mut id, cluster, start, len, Buffer::NULL, millis)
        );
        (result? == 0).then_some(id)
    }

    /// Drop it no later than in the hook that destroys this stream, after which its worker may end.
    pub fn scheduler(&self) -> Option<Scheduler> {
        let scheduler = call!(self.0, http_filter_scheduler_new())?;
        Some(Scheduler(Handle(scheduler.into())))
    }
}

/// Has a stream's worker call its `scheduled` hook, unless the stream has ended by then.
pub struct Scheduler(Handle);

// SAFETY: Envoy made schedulers to be used from any thread.
unsafe impl Send for Scheduler {}

impl Scheduler {
    pub fn commit(&self) {
        call!(self.0, http_filter_scheduler_commit(0));
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        call!(self.0, http_filter_scheduler_delete());
    }
}

/// One filter on one connection.
pub struct EnvoyConnection(pub(super) Handle);

impl EnvoyConnection {
    pub fn peer(&self) -> Option<SocketAddr> {
        let mut port = 0;
        let ip = fetch(|ip| call!(self.0, network_filter_get_remote_address(ip, &mut port)))?;
        Some(SocketAddr::new(
            str::from_utf8(&ip).ok()?.parse().ok()?,
            port as u16,
        ))
    }

    /// It calls the connection's hooks before it returns.
    pub fn close(&self) {
        const WITHOUT_FLUSHING: u32 = 1;
        call!(self.0, network_filter_close(WITHOUT_FLUSHING));
    }
}
