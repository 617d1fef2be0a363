//! The callbacks of proxy-wasm 0.2.1. The SDK has no way to answer [`Action::Park`].
#![allow(
    unsafe_code,
    reason = "only to give each function its name in the module"
)]

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use redan_filter_support::{Body, Level, log, log_panics, plugin_configuration, select_context};

use crate::filter::{Action, Filter};
use crate::policy::Policy;
use crate::schedule::{self, Ids};

thread_local! {
    /// A change of the configuration makes a new root, and requests in flight finish on the old one.
    static ROOTS: RefCell<BTreeMap<u32, Rc<Policy>>> = const { RefCell::new(BTreeMap::new()) };
    static STREAMS: RefCell<BTreeMap<u32, Box<Filter>>> = const { RefCell::new(BTreeMap::new()) };
}

fn stream(id: u32, callback: impl FnOnce(&mut Filter) -> Action) -> Action {
    STREAMS.with_borrow_mut(|all| all.get_mut(&id).map_or(Action::Pause, |own| callback(own)))
}

#[unsafe(no_mangle)]
extern "C" fn proxy_abi_version_0_2_1() {}

#[unsafe(no_mangle)]
extern "C" fn _initialize() {
    log_panics();
}

/// The host fills the block, and the call that it answers takes it over.
#[cfg(target_family = "wasm")]
#[unsafe(no_mangle)]
extern "C" fn malloc(size: usize) -> *mut u8 {
    Box::into_raw(Box::<[u8]>::new_uninit_slice(size)).cast()
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_context_create(id: u32, root: u32) {
    if root != 0 {
        let policy = ROOTS.with_borrow(|roots| roots.get(&root).cloned());
        let filter = Box::new(Filter::new(Ids { stream: id, root }, policy));
        STREAMS.with_borrow_mut(|all| all.insert(id, filter));
    }
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_vm_start(_: u32, _: usize) -> bool {
    true
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_configure(root: u32, size: usize) -> bool {
    let configuration = plugin_configuration(size).map_err(|error| error.to_string());
    let policy = configuration.and_then(|bytes| Policy::load(&bytes).map_err(|e| e.to_string()));
    (policy.map(|policy| ROOTS.with_borrow_mut(|roots| roots.insert(root, policy))))
        .map_err(|cause| {
            log(
                Level::Error,
                format!("redan-waf: configuration refused: {cause}"),
            )
        })
        .is_ok()
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_tick(root: u32) {
    schedule::give_turn(root, |id, length| {
        if select_context(id).is_ok() {
            STREAMS.with_borrow_mut(|all| all.get_mut(&id).map(|own| own.take_turn(length)));
        }
    });
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_request_headers(id: u32, _: usize, end_of_stream: bool) -> Action {
    stream(id, |own| own.request_headers(end_of_stream))
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_request_body(id: u32, size: usize, end_of_stream: bool) -> Action {
    stream(id, |own| own.chunk(Body::Request, size, end_of_stream))
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_request_trailers(id: u32, _: usize) -> Action {
    stream(id, |own| own.trailers(Body::Request))
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_response_headers(id: u32, _: usize, end_of_stream: bool) -> Action {
    stream(id, |own| own.response_headers(end_of_stream))
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_response_body(id: u32, size: usize, end_of_stream: bool) -> Action {
    stream(id, |own| own.chunk(Body::Response, size, end_of_stream))
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_response_trailers(id: u32, _: usize) -> Action {
    stream(id, |own| own.trailers(Body::Response))
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_log(id: u32) {
    STREAMS.with_borrow_mut(|all| all.get_mut(&id).map(|own| own.end()));
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_done(_: u32) -> bool {
    true
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_delete(id: u32) {
    if STREAMS.with_borrow_mut(|all| all.remove(&id)).is_none() {
        ROOTS.with_borrow_mut(|roots| roots.remove(&id));
    }
}
