//! A proxy-wasm host for tests. It runs a built module in wasmtime and behaves as Envoy does, but
//! with a fake clock and with every event in the test's hands.
//!
//! ```ignore
//! let proxy = Proxy::builder(redan_modules::WAF).hold_headers().start(policy)?;
//! for request in Request::post("/search", "q=1").route("api").splits() {
//!     let outcome = proxy.send(&request, &Response::ok("found"));
//!     assert_eq!(outcome.status(), 200);
//!     assert_eq!(outcome.upstream.body, b"q=1");
//! }
//! ```
//!
//! [`Proxy::open`] gives a [`Stream`] for tests that interleave requests step by step.
//! [`Proxy::take_calls`] gives the requests that the filter makes itself. Its gRPC calls are not
//! modelled: a module that makes one traps.

mod call;
mod events;
mod exchange;
mod imports;
mod message;
mod outcome;
mod proxy;
mod settings;
mod shared;
mod state;
mod stream;
mod vm;

pub use call::Call;
pub use message::{Headers, Request, Response};
pub use outcome::{End, Outcome, Received};
pub use proxy::{Builder, Proxy, Rejected};
pub use shared::{Level, Log};
pub use stream::Stream;
