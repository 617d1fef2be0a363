//! The proxy-wasm 0.2.1 exports, and the one import that only a network filter needs.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::mem::MaybeUninit;

use crate::filter::{Filter, Verdict};

const CONTINUE: u32 = 0;
const PAUSE: u32 = 1;
const DOWNSTREAM: u32 = 2;

#[link(wasm_import_module = "env")]
unsafe extern "C" {
    safe fn proxy_close_stream(stream: u32) -> u32;
}

thread_local! {
    static FILTER: RefCell<Filter> = RefCell::default();
}

#[unsafe(no_mangle)]
extern "C" fn proxy_abi_version_0_2_1() {}

/// `redan_filter_support` adopts the block as a `Vec` of exactly this size.
#[unsafe(no_mangle)]
extern "C" fn proxy_on_memory_allocate(size: usize) -> *mut MaybeUninit<u8> {
    Box::into_raw(Box::<[u8]>::new_uninit_slice(size)).cast()
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_configure(root: u32, size: usize) -> bool {
    redan_filter_support::log_panics();
    FILTER.with_borrow_mut(|filter| filter.configure(root, size).is_some())
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_context_create(context: u32, root: u32) {
    FILTER.with_borrow_mut(|filter| filter.create(context, root));
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_new_connection(context: u32) -> u32 {
    match FILTER.with_borrow_mut(|filter| filter.open(context)) {
        Verdict::Admit => CONTINUE,
        Verdict::Refuse => {
            // Outside the borrow, since closing leads to further callbacks.
            proxy_close_stream(DOWNSTREAM);
            PAUSE
        }
    }
}

/// Follows every way in which a connection ends, a failed handshake too.
#[unsafe(no_mangle)]
extern "C" fn proxy_on_delete(context: u32) {
    FILTER.with_borrow_mut(|filter| filter.delete(context));
}
