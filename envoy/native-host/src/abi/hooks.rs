//! The functions that Envoy calls. No panic gets past them, since it would end the process.

use std::ffi::{CStr, c_char};
use std::panic::{self, AssertUnwindSafe};
use std::ptr;
use std::rc::Rc;
use std::sync::OnceLock;

use redan_filter_api::{Direction, Headers, Level};

use super::functions::{self, Ptr, log};
use super::objects::{EnvoyConfig, EnvoyConnection, EnvoyStream, Handle};
use super::{Buffer, Header, copy, list};

/// Envoy only logs it.
const ABI_VERSION: &CStr = c"v0.2.0";

/// For headers, a body and trailers alike.
pub const CONTINUE: u32 = 0;
pub const STOP: u32 = 1;
/// For a body.
pub const STOP_AND_WATERMARK: u32 = 2;
pub const STOP_AND_DISCARD: u32 = 3;
/// For headers.
pub const STOP_ALL: u32 = 4;

/// One of a module's filters. Envoy's `filter_name` is its name, and may go on after a dot.
pub struct Filter {
    pub(crate) name: &'static str,
    pub(crate) configure: Configure,
}

/// Given the `filter_name` and the `filter_config`. `None` refuses them.
type Configurer<T> = Box<dyn Fn(&EnvoyConfig, &str, &[u8]) -> Option<T> + Send + Sync>;

pub(crate) enum Configure {
    Http(Configurer<HttpFactory>),
    Network(Configurer<NetworkFactory>),
}

pub(crate) type HttpFactory = Box<dyn Fn(EnvoyStream) -> Rc<dyn HttpHooks> + Send + Sync>;
pub(crate) type NetworkFactory = Box<dyn Fn(EnvoyConnection) -> Rc<dyn NetworkHooks> + Send + Sync>;

/// Any of these may be called while another is running.
#[allow(unused_variables)]
pub(crate) trait HttpHooks {
    fn stream(&self) -> Option<&EnvoyStream>;
    fn on_headers(self: Rc<Self>, direction: Direction, ends: bool) -> u32;
    fn on_body(&self, direction: Direction, ends: bool) -> u32 {
        CONTINUE
    }
    fn on_trailers(&self, direction: Direction) -> u32 {
        CONTINUE
    }
    /// Envoy or a filter is about to answer in the upstream's place.
    fn on_local_reply(&self, details: &[u8]) {}
    fn on_watermark(&self, is_above: bool) {}
    /// The headers are empty if the call failed.
    fn on_call_response(&self, id: u64, headers: Headers, body: Vec<u8>);
    fn on_scheduled(&self);
    /// Called when the stream is complete, and again when it is destroyed.
    fn on_end(&self);
}

pub(crate) trait NetworkHooks {
    fn connection(&self) -> Option<&EnvoyConnection>;
    fn on_new_connection(&self) -> u32;
    /// Called when the connection closes, and again when it is destroyed.
    fn on_end(&self);
}

static FILTERS: OnceLock<Vec<Filter>> = OnceLock::new();

pub fn init(filters: fn() -> Vec<Filter>) -> *const c_char {
    if let Err(missing) = functions::load() {
        eprintln!("Redan's native module needs Envoy 1.38 or later: this one lacks `{missing}`");
        return ptr::null();
    }
    // The panic's message is left out, because it can quote a request.
    panic::set_hook(Box::new(|panic| match panic.location() {
        Some(place) => log(Level::Critical, &format!("panicked at {place}")),
        None => log(Level::Critical, "panicked"),
    }));
    FILTERS.get_or_init(filters);
    ABI_VERSION.as_ptr()
}

fn guard<T>(otherwise: T, work: impl FnOnce() -> T) -> T {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or(otherwise)
}

/// Gives Envoy a value to keep. Null says that there is none.
fn give<T>(make: impl FnOnce() -> Option<T>) -> Option<Box<T>> {
    guard(None, || make().map(Box::new))
}

fn find(name: &str) -> Option<&'static Configure> {
    let is_meant = |filter: &&Filter| {
        (name.strip_prefix(filter.name))
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    let found = FILTERS.get()?.iter().find(is_meant);
    if found.is_none() {
        log(Level::Error, &format!("Redan has no filter named {name:?}"));
    }
    Some(&found?.configure)
}

/// What Envoy keeps for a stream or a connection. It is null if we failed to make one.
type Kept<T> = *const Rc<T>;

/// Runs `hook` on a reference of its own, since Envoy may destroy the stream meanwhile.
fn enter<H: ?Sized, T>(kept: Kept<H>, otherwise: T, hook: impl FnOnce(Rc<H>) -> T) -> T {
    // SAFETY: Envoy passes back what `give` boxed, on the same thread, and has yet to destroy it.
    match unsafe { kept.as_ref() }.cloned() {
        Some(hooks) => guard(otherwise, || hook(hooks)),
        None => otherwise,
    }
}

type Http = Kept<dyn HttpHooks>;
type Network = Kept<dyn NetworkHooks>;

macro_rules! hooks {
    ($(fn $name:ident($($argument:tt: $type:ty),*) $(-> $result:ty)? $body:block)*) => {$(
        #[unsafe(export_name = concat!("envoy_dynamic_module_on_", stringify!($name)))]
        extern "C" fn $name($($argument: $type),*) $(-> $result)? $body
    )*};
}

hooks! {
    fn http_filter_config_new(config: Ptr, name: Buffer, bytes: Buffer) -> Option<Box<HttpFactory>> {
        let name = String::from_utf8_lossy(name.bytes());
        let config = EnvoyConfig { handle: Handle(config.into()), is_http: true };
        give(|| match find(&name)? {
            Configure::Http(configure) => configure(&config, &name, bytes.bytes()),
            Configure::Network(_) => None,
        })
    }
    fn http_filter_config_destroy(factory: Option<Box<HttpFactory>>) {
        guard((), || drop(factory));
    }
    fn http_filter_new(factory: &HttpFactory, stream: Ptr) -> Option<Box<Rc<dyn HttpHooks>>> {
        give(|| Some(factory(EnvoyStream(Handle(stream.into())))))
    }
    fn http_filter_request_headers(_: Ptr, kept: Http, ends: bool) -> u32 {
        enter(kept, STOP_ALL, |hooks| hooks.on_headers(Direction::Request, ends))
    }
    fn http_filter_request_body(_: Ptr, kept: Http, ends: bool) -> u32 {
        enter(kept, STOP, |hooks| hooks.on_body(Direction::Request, ends))
    }
    fn http_filter_request_trailers(_: Ptr, kept: Http) -> u32 {
        enter(kept, STOP, |hooks| hooks.on_trailers(Direction::Request))
    }
    fn http_filter_response_headers(_: Ptr, kept: Http, ends: bool) -> u32 {
        enter(kept, STOP_ALL, |hooks| hooks.on_headers(Direction::Response, ends))
    }
    fn http_filter_response_body(_: Ptr, kept: Http, ends: bool) -> u32 {
        enter(kept, STOP, |hooks| hooks.on_body(Direction::Response, ends))
    }
    fn http_filter_response_trailers(_: Ptr, kept: Http) -> u32 {
        enter(kept, STOP, |hooks| hooks.on_trailers(Direction::Response))
    }
    fn http_filter_local_reply(_: Ptr, kept: Http, _: u32, details: Buffer, _: bool) -> u32 {
        enter(kept, (), |hooks| hooks.on_local_reply(details.bytes()));
        CONTINUE
    }
    fn http_filter_downstream_above_write_buffer_high_watermark(_: Ptr, kept: Http) {
        enter(kept, (), |hooks| hooks.on_watermark(true));
    }
    fn http_filter_downstream_below_write_buffer_low_watermark(_: Ptr, kept: Http) {
        enter(kept, (), |hooks| hooks.on_watermark(false));
    }
    fn http_filter_http_callout_done(
        _: Ptr, kept: Http, id: u64, _: u32,
        headers: *const Header, header_count: usize, chunks: *const Buffer, chunk_count: usize
    ) {
        // SAFETY: Envoy lends both lists until this hook returns.
        let (headers, chunks) = unsafe { (list(headers, header_count), list(chunks, chunk_count)) };
        enter(kept, (), |hooks| {
            let chunks = Vec::from_iter(chunks.iter().map(|chunk| chunk.bytes()));
            hooks.on_call_response(id, copy(headers), chunks.concat());
        });
    }
    fn http_filter_scheduled(_: Ptr, kept: Http, _: u64) {
        enter(kept, (), |hooks| hooks.on_scheduled());
    }
    fn http_filter_stream_complete(_: Ptr, kept: Http) {
        enter(kept, (), |hooks| hooks.on_end());
    }
    fn http_filter_destroy(kept: Option<Box<Rc<dyn HttpHooks>>>) {
        guard((), || {
            if let Some(hooks) = kept {
                hooks.stream().inspect(|stream| stream.0.empty());
                hooks.on_end();
            }
        });
    }
    // Envoy demands these five, which are for a kind of call that we do not make.
    fn http_filter_http_stream_headers() {}
    fn http_filter_http_stream_data() {}
    fn http_filter_http_stream_trailers() {}
    fn http_filter_http_stream_complete() {}
    fn http_filter_http_stream_reset() {}

    fn network_filter_config_new(config: Ptr, name: Buffer, bytes: Buffer) -> Option<Box<NetworkFactory>> {
        let name = String::from_utf8_lossy(name.bytes());
        let config = EnvoyConfig { handle: Handle(config.into()), is_http: false };
        give(|| match find(&name)? {
            Configure::Network(configure) => configure(&config, &name, bytes.bytes()),
            Configure::Http(_) => None,
        })
    }
    fn network_filter_config_destroy(factory: Option<Box<NetworkFactory>>) {
        guard((), || drop(factory));
    }
    fn network_filter_new(factory: &NetworkFactory, connection: Ptr) -> Option<Box<Rc<dyn NetworkHooks>>> {
        give(|| Some(factory(EnvoyConnection(Handle(connection.into())))))
    }
    fn network_filter_new_connection(_: Ptr, kept: Network) -> u32 {
        enter(kept, STOP, |hooks| hooks.on_new_connection())
    }
    fn network_filter_read() -> u32 { CONTINUE }
    fn network_filter_write() -> u32 { CONTINUE }
    fn network_filter_event(_: Ptr, kept: Network, event: u32) {
        const CLOSED_BY_EITHER_SIDE: [u32; 2] = [0, 1];
        if CLOSED_BY_EITHER_SIDE.contains(&event) {
            enter(kept, (), |hooks| hooks.on_end());
        }
    }
    fn network_filter_destroy(kept: Option<Box<Rc<dyn NetworkHooks>>>) {
        guard((), || {
            if let Some(hooks) = kept {
                hooks.connection().inspect(|connection| connection.0.empty());
                hooks.on_end();
            }
        });
    }
}
