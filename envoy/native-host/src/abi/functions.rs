//! The functions that Envoy exports, without their common prefix.

use std::ffi::{CString, c_void};
use std::mem;
use std::sync::OnceLock;

use redan_filter_api::Level;

use super::{Buffer, Header};

/// One of Envoy's objects.
pub(super) type Ptr = *mut c_void;
/// A value of one of Envoy's enumerations. As a result, 0 is success.
type Enum = u32;

pub(super) type Define =
    unsafe extern "C" fn(Ptr, Buffer, *const Buffer, usize, &mut usize) -> Enum;
pub(super) type Update = unsafe extern "C" fn(Ptr, usize, *const Buffer, usize, u64) -> Enum;

macro_rules! functions {
    ($table:ident: $($name:ident: $type:ty,)*) => {
        pub(super) struct $table { $(pub $name: $type,)* }

        impl $table {
            /// The error names a missing function.
            fn find() -> Result<Self, &'static str> {
                Ok(Self { $($name: {
                    let address = find(stringify!($name)).ok_or(stringify!($name))?;
                    // SAFETY: this is the signature in Envoy's `abi.h`, and a released one never changes.
                    unsafe { mem::transmute::<Ptr, $type>(address) }
                },)* })
            }
        }
    };
}

functions! { Functions:
    log: unsafe extern "C" fn(Enum, Buffer),

    http_get_header: unsafe extern "C" fn(Ptr, Enum, Buffer, &mut Buffer, usize, *mut usize) -> bool,
    http_get_headers_size: unsafe extern "C" fn(Ptr, Enum) -> usize,
    http_get_headers: unsafe extern "C" fn(Ptr, Enum, *mut Header) -> bool,
    http_add_header: unsafe extern "C" fn(Ptr, Enum, Buffer, Buffer) -> bool,
    http_set_header: unsafe extern "C" fn(Ptr, Enum, Buffer, Buffer) -> bool,
    http_clear_route_cache: unsafe extern "C" fn(Ptr),

    http_get_body_size: unsafe extern "C" fn(Ptr, Enum) -> usize,
    http_get_body_chunks_size: unsafe extern "C" fn(Ptr, Enum) -> usize,
    http_get_body_chunks: unsafe extern "C" fn(Ptr, Enum, *mut Buffer) -> bool,
    http_append_body: unsafe extern "C" fn(Ptr, Enum, Buffer) -> bool,
    http_drain_body: unsafe extern "C" fn(Ptr, Enum, usize) -> bool,
    http_received_buffered_request_body: unsafe extern "C" fn(Ptr) -> bool,
    http_received_buffered_response_body: unsafe extern "C" fn(Ptr) -> bool,

    http_filter_get_attribute_string: unsafe extern "C" fn(Ptr, Enum, &mut Buffer) -> bool,
    http_filter_get_attribute_int: unsafe extern "C" fn(Ptr, Enum, &mut u64) -> bool,
    http_get_cluster_name: unsafe extern "C" fn(Ptr, &mut Buffer) -> bool,
    http_get_metadata_string: unsafe extern "C" fn(Ptr, Enum, Buffer, Buffer, &mut Buffer) -> bool,
    http_get_metadata_namespaces_count: unsafe extern "C" fn(Ptr, Enum) -> usize,
    http_get_metadata_namespaces: unsafe extern "C" fn(Ptr, Enum, *mut Buffer) -> bool,
    http_get_metadata_keys_count: unsafe extern "C" fn(Ptr, Enum, Buffer) -> usize,
    http_get_metadata_keys: unsafe extern "C" fn(Ptr, Enum, Buffer, *mut Buffer) -> bool,
    http_get_filter_state_bytes: unsafe extern "C" fn(Ptr, Buffer, &mut Buffer) -> bool,
    http_set_filter_state_bytes: unsafe extern "C" fn(Ptr, Buffer, Buffer) -> bool,

    http_send_response: unsafe extern "C" fn(Ptr, u32, *const Header, usize, Buffer, Buffer),
    http_send_response_headers: unsafe extern "C" fn(Ptr, *const Header, usize, bool),
    http_send_response_data: unsafe extern "C" fn(Ptr, Buffer, bool),
    http_filter_continue_decoding: unsafe extern "C" fn(Ptr),
    http_filter_continue_encoding: unsafe extern "C" fn(Ptr),
    http_filter_http_callout:
        unsafe extern "C" fn(Ptr, &mut u64, Buffer, *const Header, usize, Buffer, u64) -> Enum,

    http_filter_scheduler_new: unsafe extern "C" fn(Ptr) -> Ptr,
    http_filter_scheduler_commit: unsafe extern "C" fn(Ptr, u64),
    http_filter_scheduler_delete: unsafe extern "C" fn(Ptr),

    http_filter_config_define_counter: Define,
    http_filter_config_define_gauge: Define,
    http_filter_increment_counter: Update,
    http_filter_increment_gauge: Update,
    http_filter_decrement_gauge: Update,
    http_filter_set_gauge: Update,

    network_filter_get_remote_address: unsafe extern "C" fn(Ptr, &mut Buffer, &mut u32) -> bool,
    network_filter_close: unsafe extern "C" fn(Ptr, Enum),
    network_filter_config_define_counter: unsafe extern "C" fn(Ptr, Buffer, &mut usize) -> Enum,
    network_filter_config_define_gauge: unsafe extern "C" fn(Ptr, Buffer, &mut usize) -> Enum,
    network_filter_increment_counter: unsafe extern "C" fn(Ptr, usize, u64) -> Enum,
    network_filter_increment_gauge: unsafe extern "C" fn(Ptr, usize, u64) -> Enum,
    network_filter_decrement_gauge: unsafe extern "C" fn(Ptr, usize, u64) -> Enum,
    network_filter_set_gauge: unsafe extern "C" fn(Ptr, usize, u64) -> Enum,
}

// Envoy 1.38 lacks these.
functions! { ConfigMetrics:
    http_filter_config_increment_counter: Update,
    http_filter_config_increment_gauge: Update,
    http_filter_config_decrement_gauge: Update,
    http_filter_config_set_gauge: Update,
}

static FUNCTIONS: OnceLock<Functions> = OnceLock::new();
pub(super) static CONFIG_METRICS: OnceLock<ConfigMetrics> = OnceLock::new();

/// The error names a missing function.
pub(super) fn load() -> Result<(), &'static str> {
    _ = FUNCTIONS.set(Functions::find()?);
    _ = ConfigMetrics::find().map(|found| CONFIG_METRICS.set(found));
    Ok(())
}

pub(super) fn functions() -> Option<&'static Functions> {
    FUNCTIONS.get()
}

fn find(name: &str) -> Option<Ptr> {
    let name = CString::new(format!("envoy_dynamic_module_callback_{name}")).ok()?;
    // SAFETY: the name ends in a zero byte.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    (!address.is_null()).then_some(address)
}

/// Whether a metric can be changed outside a request.
pub fn has_config_metrics() -> bool {
    CONFIG_METRICS.get().is_some()
}

pub fn log(level: Level, text: &str) {
    let level = match level {
        Level::Warn => 3,
        Level::Error => 4,
        Level::Critical => 5,
    };
    if let Some(envoy) = functions() {
        // SAFETY: any thread may log, and Envoy reads the text during the call.
        unsafe { (envoy.log)(level, Buffer::of(text)) }
    }
}
