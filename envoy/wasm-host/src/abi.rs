//! The proxy-wasm 0.2.1 imports, each behind a safe function. All unsafe code is here.
//!
//! Every call is sound for the same reason: the host reads only the slices and writes only the
//! variables that it is given, and keeps no pointer.

#![allow(unsafe_code)]

use std::ptr;

use redan_filter_api::{Error, Result};

type In = *const u8;
type Out = *mut *mut u8;
type OutLen = *mut usize;

#[link(wasm_import_module = "env")]
unsafe extern "C" {
    fn proxy_log(level: u32, text: In, len: usize) -> u32;
    fn proxy_get_current_time_nanoseconds(time: *mut u64) -> u32;
    fn proxy_get_buffer_bytes(kind: u32, start: usize, max: usize, out: Out, len: OutLen) -> u32;
    fn proxy_set_buffer_bytes(kind: u32, start: usize, size: usize, data: In, len: usize) -> u32;
    fn proxy_set_header_map_pairs(map: u32, pairs: In, len: usize) -> u32;
    fn proxy_set_effective_context(context: u32) -> u32;
    fn proxy_continue_stream(direction: u32) -> u32;
    fn proxy_set_tick_period_milliseconds(period: u32) -> u32;
    fn proxy_register_shared_queue(name: In, n: usize, id: *mut u32) -> u32;
    fn proxy_enqueue_shared_queue(id: u32, message: In, len: usize) -> u32;
    fn proxy_dequeue_shared_queue(id: u32, out: Out, len: OutLen) -> u32;
    fn proxy_get_header_map_pairs(map: u32, out: Out, len: OutLen) -> u32;
    fn proxy_get_header_map_value(map: u32, name: In, n: usize, out: Out, len: OutLen) -> u32;
    fn proxy_add_header_map_value(map: u32, name: In, n: usize, value: In, len: usize) -> u32;
    fn proxy_replace_header_map_value(map: u32, name: In, n: usize, value: In, len: usize) -> u32;
    fn proxy_remove_header_map_value(map: u32, name: In, n: usize) -> u32;
    fn proxy_get_property(path: In, n: usize, out: Out, len: OutLen) -> u32;
    fn proxy_set_property(path: In, n: usize, value: In, len: usize) -> u32;
    fn proxy_get_shared_data(key: In, n: usize, out: Out, len: OutLen, cas: *mut u32) -> u32;
    fn proxy_set_shared_data(key: In, n: usize, value: In, len: usize, cas: u32) -> u32;
    fn proxy_define_metric(kind: u32, name: In, n: usize, id: *mut u32) -> u32;
    fn proxy_increment_metric(id: u32, offset: i64) -> u32;
    fn proxy_record_metric(id: u32, value: u64) -> u32;
    fn proxy_close_stream(stream: u32) -> u32;
    fn proxy_http_call(
        cluster: In,
        cluster_len: usize,
        headers: In,
        headers_len: usize,
        body: In,
        body_len: usize,
        trailers: In,
        trailers_len: usize,
        timeout_millis: u32,
        token: *mut u32,
    ) -> u32;
    fn proxy_send_local_response(
        status: u32,
        details: In,
        details_len: usize,
        body: In,
        body_len: usize,
        headers: In,
        headers_len: usize,
        grpc_status: i32,
    ) -> u32;
}

#[link(wasm_import_module = "wasi_snapshot_preview1")]
unsafe extern "C" {
    fn random_get(buffer: *mut u8, len: usize) -> u32;
    fn environ_sizes_get(count: OutLen, len: OutLen) -> u32;
    fn environ_get(starts: Out, buffer: *mut u8) -> u32;
}

fn check(status: u32) -> Result<()> {
    match status {
        0 => Ok(()),
        1 => Err(Error::NotFound),
        2 => Err(Error::BadArgument),
        8 => Err(Error::CasMismatch),
        other => Err(Error::Other(other)),
    }
}

/// Makes a call that returns bytes, and adopts them without a copy.
fn receive(call: impl FnOnce(Out, OutLen) -> u32) -> Result<Vec<u8>> {
    let (mut data, mut len) = (ptr::null_mut(), 0);
    check(call(&raw mut data, &raw mut len))?;
    if data.is_null() {
        return Ok(Vec::new());
    }
    // SAFETY: the host got this block from the module's `malloc` export, which leaks a boxed slice
    // of exactly `len` bytes, and has filled it.
    Ok(unsafe { Vec::from_raw_parts(data, len, len) })
}

pub fn log(level: u32, text: &[u8]) -> Result<()> {
    check(unsafe { proxy_log(level, text.as_ptr(), text.len()) })
}

pub fn time_nanos() -> Result<u64> {
    let mut time = 0;
    check(unsafe { proxy_get_current_time_nanoseconds(&raw mut time) })?;
    Ok(time)
}

pub fn random(buffer: &mut [u8]) -> Result<()> {
    match unsafe { random_get(buffer.as_mut_ptr(), buffer.len()) } {
        0 => Ok(()),
        errno => Err(Error::Other(errno)),
    }
}

/// Each `NAME=value`, with a zero byte after it.
pub fn environment() -> Result<Vec<u8>> {
    let (mut count, mut len) = (0, 0);
    check(unsafe { environ_sizes_get(&raw mut count, &raw mut len) })?;
    let (mut starts, mut text) = (vec![ptr::null_mut(); count], vec![0; len]);
    check(unsafe { environ_get(starts.as_mut_ptr(), text.as_mut_ptr()) })?;
    Ok(text)
}

pub fn buffer(kind: u32, start: usize, max: usize) -> Result<Vec<u8>> {
    // Envoy has no buffer where there are no bytes.
    if max == 0 {
        return Ok(Vec::new());
    }
    receive(|out, len| unsafe { proxy_get_buffer_bytes(kind, start, max, out, len) })
}

pub fn set_buffer(kind: u32, size: usize, data: &[u8]) -> Result<()> {
    check(unsafe { proxy_set_buffer_bytes(kind, 0, size, data.as_ptr(), data.len()) })
}

pub fn set_header_pairs(map: u32, pairs: &[u8]) -> Result<()> {
    check(unsafe { proxy_set_header_map_pairs(map, pairs.as_ptr(), pairs.len()) })
}

pub fn set_tick_period(millis: u32) -> Result<()> {
    check(unsafe { proxy_set_tick_period_milliseconds(millis) })
}

pub fn continue_response() -> Result<()> {
    check(unsafe { proxy_continue_stream(1) })
}

pub fn set_effective_context(context: u32) -> Result<()> {
    check(unsafe { proxy_set_effective_context(context) })
}

pub fn continue_request() -> Result<()> {
    check(unsafe { proxy_continue_stream(0) })
}

pub fn close_downstream() -> Result<()> {
    check(unsafe { proxy_close_stream(2) })
}

pub fn http_call(cluster: &str, headers: &[u8], trailers: &[u8], millis: u32) -> Result<u32> {
    let mut token = 0;
    check(unsafe {
        proxy_http_call(
            cluster.as_ptr(),
            cluster.len(),
            headers.as_ptr(),
            headers.len(),
            ptr::null(),
            0,
            trailers.as_ptr(),
            trailers.len(),
            millis,
            &raw mut token,
        )
    })?;
    Ok(token)
}

pub fn register_queue(name: &[u8]) -> Result<u32> {
    let mut id = 0;
    check(unsafe { proxy_register_shared_queue(name.as_ptr(), name.len(), &raw mut id) })?;
    Ok(id)
}

pub fn enqueue(id: u32, message: &[u8]) -> Result<()> {
    check(unsafe { proxy_enqueue_shared_queue(id, message.as_ptr(), message.len()) })
}

pub fn dequeue(id: u32) -> Result<Vec<u8>> {
    receive(|out, len| unsafe { proxy_dequeue_shared_queue(id, out, len) })
}

pub fn header_pairs(map: u32) -> Result<Vec<u8>> {
    receive(|out, len| unsafe { proxy_get_header_map_pairs(map, out, len) })
}

pub fn header(map: u32, name: &[u8]) -> Result<Vec<u8>> {
    receive(|out, len| unsafe {
        proxy_get_header_map_value(map, name.as_ptr(), name.len(), out, len)
    })
}

pub fn add_header(map: u32, name: &[u8], value: &[u8]) -> Result<()> {
    check(unsafe {
        proxy_add_header_map_value(map, name.as_ptr(), name.len(), value.as_ptr(), value.len())
    })
}

pub fn replace_header(map: u32, name: &[u8], value: &[u8]) -> Result<()> {
    check(unsafe {
        proxy_replace_header_map_value(map, name.as_ptr(), name.len(), value.as_ptr(), value.len())
    })
}

pub fn remove_header(map: u32, name: &[u8]) -> Result<()> {
    check(unsafe { proxy_remove_header_map_value(map, name.as_ptr(), name.len()) })
}

pub fn property(path: &[u8]) -> Result<Vec<u8>> {
    receive(|out, len| unsafe { proxy_get_property(path.as_ptr(), path.len(), out, len) })
}

pub fn set_property(path: &[u8], value: &[u8]) -> Result<()> {
    check(unsafe { proxy_set_property(path.as_ptr(), path.len(), value.as_ptr(), value.len()) })
}

pub fn shared_data(key: &[u8]) -> Result<(Vec<u8>, u32)> {
    let mut cas = 0;
    let value = receive(|out, len| unsafe {
        proxy_get_shared_data(key.as_ptr(), key.len(), out, len, &raw mut cas)
    })?;
    Ok((value, cas))
}

pub fn set_shared_data(key: &[u8], value: &[u8], cas: u32) -> Result<()> {
    check(unsafe {
        proxy_set_shared_data(key.as_ptr(), key.len(), value.as_ptr(), value.len(), cas)
    })
}

pub fn define_metric(kind: u32, name: &[u8]) -> Result<u32> {
    let mut id = 0;
    check(unsafe { proxy_define_metric(kind, name.as_ptr(), name.len(), &raw mut id) })?;
    Ok(id)
}

pub fn increment_metric(id: u32, offset: i64) -> Result<()> {
    check(unsafe { proxy_increment_metric(id, offset) })
}

pub fn record_metric(id: u32, value: u64) -> Result<()> {
    check(unsafe { proxy_record_metric(id, value) })
}

pub fn local_response(
    status: u32,
    details: &[u8],
    body: &[u8],
    headers: &[u8],
    grpc_status: i32,
) -> Result<()> {
    check(unsafe {
        proxy_send_local_response(
            status,
            details.as_ptr(),
            details.len(),
            body.as_ptr(),
            body.len(),
            headers.as_ptr(),
            headers.len(),
            grpc_status,
        )
    })
}
