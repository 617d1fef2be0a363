//! Takes every callback of a request, and asks the host for nothing.

use std::sync::Arc;

use redan_filter_api::{Family, HttpFilter, Plugin, Runtime, StreamId};

redan_wasm_host::export_http_filter!(Empty);

struct Empty;

impl Plugin for Empty {
    type Config = ();
    type Worker = ();
    type Message = ();

    const METRICS: &[Family] = &[];

    fn configure(_: &impl Runtime, _: &[u8]) -> Option<()> {
        Some(())
    }

    fn start(_: &impl Runtime, _: Arc<()>, (): &mut ()) -> Option<Self> {
        Some(Self)
    }
}

impl HttpFilter for Empty {
    type Plugin = Self;

    fn new(_: StreamId) -> Self {
        Self
    }
}
