//! The functions that a module exports. Envoy skips the callbacks that a module lacks.

/// Makes this crate a proxy-wasm module that runs an `HttpFilter`.
#[macro_export]
macro_rules! export_http_filter {
    ($filter:ty) => {
        $crate::export_module! { <$filter as $crate::vm::HttpFilter>::Plugin, $filter, vm;
            fn proxy_on_context_create(id: u32, parent: u32) { vm.create_stream(id, parent) }
            fn proxy_on_request_headers(id: u32, _count: usize, end: bool) -> u32 {
                vm.request_headers(id, end)
            }
            fn proxy_on_request_body(id: u32, size: usize, end: bool) -> u32 {
                vm.body(id, $crate::vm::Direction::Request, size, end)
            }
            fn proxy_on_request_trailers(id: u32, _count: usize) -> u32 {
                vm.trailers(id, $crate::vm::Direction::Request)
            }
            fn proxy_on_response_headers(id: u32, count: usize, end: bool) -> u32 {
                vm.response_headers(id, count, end)
            }
            fn proxy_on_response_body(id: u32, size: usize, end: bool) -> u32 {
                vm.body(id, $crate::vm::Direction::Response, size, end)
            }
            fn proxy_on_response_trailers(id: u32, _count: usize) -> u32 {
                vm.trailers(id, $crate::vm::Direction::Response)
            }
            fn proxy_on_log(id: u32) { vm.log(id) }
            fn proxy_on_delete(id: u32) { vm.delete_stream(id) }
            fn proxy_on_tick(root: u32) { vm.tick(root) }
            fn proxy_on_queue_ready(root: u32, _queue: u32) { vm.queue_ready(root) }
            fn proxy_on_http_call_response(
                root: u32, token: u32, headers: usize, body_len: usize, _trailers: usize
            ) {
                vm.call_response(root, token, headers, body_len)
            }
        }
    };
}

/// Makes this crate a proxy-wasm module that runs a `NetworkFilter`. It is called when a connection
/// opens and when it closes, and never for its bytes. Its plugin gets no timer, queue or call.
#[macro_export]
macro_rules! export_network_filter {
    ($filter:ty) => {
        $crate::export_module! { <$filter as $crate::vm::NetworkFilter>::Plugin, Option<$filter>, vm;
            fn proxy_on_context_create(id: u32, parent: u32) { vm.create_connection(id, parent) }
            fn proxy_on_new_connection(id: u32) -> u32 { vm.new_connection(id) }
            fn proxy_on_delete(id: u32) { vm.delete_connection(id) }
        }
    };
}

/// The VM's state, what every module exports, and the callbacks given.
#[doc(hidden)]
#[macro_export]
macro_rules! export_module {
    ($plugin:ty, $stream:ty, $vm:ident;
     $(fn $name:ident($($arg:ident: $type:ty),*) $(-> $result:ty)? $body:block)*) => {
        #[allow(unsafe_code, reason = "only to give each function its name in the module")]
        const _: () = {
            thread_local! {
                static VM: $crate::vm::Vm<$plugin, $stream> = Default::default();
            }

            #[unsafe(no_mangle)]
            extern "C" fn proxy_abi_version_0_2_1() {}

            #[unsafe(no_mangle)]
            extern "C" fn _initialize() {
                $crate::vm::log_panics();
            }

            /// The host fills the block, and the call that it answers takes it over.
            #[cfg(target_family = "wasm")]
            #[unsafe(no_mangle)]
            extern "C" fn malloc(size: usize) -> *mut u8 {
                Box::into_raw(Box::<[u8]>::new_uninit_slice(size)).cast()
            }

            #[unsafe(no_mangle)]
            extern "C" fn proxy_on_vm_start(_root: u32, configuration_len: usize) -> bool {
                $crate::vm::start(configuration_len)
            }

            #[unsafe(no_mangle)]
            extern "C" fn proxy_on_configure(root: u32, len: usize) -> bool {
                VM.with(|vm| vm.configure(root, len))
            }

            $(#[unsafe(no_mangle)]
            extern "C" fn $name($($arg: $type),*) $(-> $result)? {
                VM.with(|$vm| $body)
            })*
        };
    };
}
