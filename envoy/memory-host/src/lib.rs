//! Runs a filter on one request in memory, so that the offline tools judge by the code that Envoy runs.
//!
//! Each body comes in one chunk and the clock stands still. There are no timers, queues, calls,
//! metrics or logs, so it suits a filter that then has no reason to wait, as the WAF has none.
//!
//! It depends on the filter API alone, and knows no filter.

mod host;

use std::sync::Arc;

pub use host::Environment;
use host::Host;
use redan_filter_api::{Action, Context, Direction, Headers, HttpFilter, Plugin, StreamId, Wakes};

/// One request, on a worker of its own.
pub struct Session<F: HttpFilter> {
    host: Host,
    filter: F,
    plugin: F::Plugin,
    worker: <F::Plugin as Plugin>::Worker,
    wakes: Wakes<F::Plugin>,
}

impl<F: HttpFilter> Session<F> {
    /// `None` if the filter refuses `config`.
    pub fn start(config: <F::Plugin as Plugin>::Config, environment: Environment) -> Option<Self> {
        let (host, mut worker) = (Host::new(environment), Default::default());
        Some(Self {
            plugin: Plugin::start(&host, Arc::new(config), &mut worker)?,
            filter: F::new(StreamId(1)),
            wakes: Wakes::<F::Plugin>::new(),
            host,
            worker,
        })
    }

    /// Shows the filter a message, and returns its last action. With `None` for `body`, one is
    /// announced and never comes.
    pub fn send<'h>(
        &mut self,
        direction: Direction,
        headers: impl IntoIterator<Item = (&'h [u8], &'h [u8])>,
        body: Option<&[u8]>,
    ) -> Action {
        let (host, filter) = (&self.host, &mut self.filter);
        let cx = &mut Context::new(&mut self.plugin, &mut self.worker, &mut self.wakes);
        let (headers, ends) = (Vec::from_iter(headers), body == Some(&[]));
        host.receive(
            direction,
            Headers::from_pairs(&headers),
            body.unwrap_or_default(),
        );
        let action = match direction {
            Direction::Request => filter.on_request_headers(cx, host, ends),
            Direction::Response => filter.on_response_headers(cx, host, headers.len(), ends),
        };
        match (action, body) {
            (Action::Continue | Action::Pause, Some(body)) if !ends => {
                filter.on_body(cx, host, direction, body.len(), true)
            }
            (action, _) => action,
        }
    }

    /// Ends the request, and returns the filter for what it has kept.
    pub fn finish(mut self) -> F {
        let cx = &mut Context::new(&mut self.plugin, &mut self.worker, &mut self.wakes);
        self.filter.on_log(cx, &self.host);
        self.filter.on_done(cx, &self.host);
        self.filter
    }
}
