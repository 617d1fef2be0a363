//! One configuration. Requests in flight keep theirs when a new one arrives.

use std::error::Error;
use std::iter;
use std::rc::Rc;
use std::time::Duration;

use proxy_wasm::traits::{Context, HttpContext, RootContext};
use proxy_wasm::types::ContextType;
use redan_cache_core::{Config, Routes, Signal, config_version};
use redan_filter_support::{Level, has_env, log, now, plugin_configuration};

use crate::exchange::Stream;
use crate::{calls, metrics, stalls, waiters, worker};

/// How closely deadlines are kept.
const TICK: Duration = Duration::from_millis(250);

/// A configuration, as requests need it.
pub struct Settings {
    pub routes: Routes,
    pub refresh_cluster: Option<String>,
    pub direct_replies: bool,
    pub detect_authentication: bool,
    pub order: Order,
    pub purge_token_sha256: Option<String>,
}

/// What tells the cache that it runs after authorization.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// Whoever configured the cache has also placed it.
    Configured,
    /// The variable of `requires_env`. It lasts as long as the process, and so can outlast the order.
    Marked,
    Unknown,
}

impl Order {
    fn of(config: &Config) -> Self {
        match &config.requires_env {
            None => Self::Configured,
            Some(name) if has_env(name) => Self::Marked,
            Some(name) => {
                let cause = format!(
                    "redan-cache is idle, as a hit could skip authorization: the proxy lacks \
                     {name:?}. Under Envoy Gateway, have the Gateway name the exported EnvoyProxy"
                );
                log(Level::Warn, cause);
                Self::Unknown
            }
        }
    }
}

#[derive(Default)]
pub struct Root {
    settings: Option<Rc<Settings>>,
}

impl Root {
    fn configure(&mut self, size: usize) -> Result<(), Box<dyn Error>> {
        let json = plugin_configuration(size)?;
        let config = Config::from_json(&json)?;
        let routes = Routes::new(&config);
        let purged = worker::configure(config.max_memory_mb, |cache| match &config.purges {
            Some(purges) => cache.catch_up(purges, routes.key_rules()),
            None => Some(0),
        });
        metrics::purges(purged.flatten().ok_or("the host's shared data failed")?);
        self.settings = Some(Rc::new(Settings {
            routes,
            order: Order::of(&config),
            refresh_cluster: config.refresh_cluster,
            direct_replies: config.direct_replies,
            detect_authentication: config.detect_authentication,
            purge_token_sha256: config.purge_token_sha256,
        }));
        self.set_tick_period(TICK);
        metrics::configured(config_version(&json));
        Ok(())
    }
}

/// Each of these may select another context, so they come last in their callback.
fn read_queue() {
    calls::start_backlog();
    if let Some(queue) = worker::queue() {
        let messages: Vec<_> = iter::from_fn(|| queue.receive()).collect();
        (messages.iter().filter_map(|m| Signal::decode(m))).for_each(waiters::signal);
    }
}

impl Context for Root {
    fn on_http_call_response(&mut self, token: u32, headers: usize, length: usize, _: usize) {
        calls::answered(token, headers, length);
    }
}

impl RootContext for Root {
    fn on_configure(&mut self, size: usize) -> bool {
        let report = |error: &_| {
            let cause = format!("{error}");
            let cause = cause.replace(char::is_control, " ");
            log(
                Level::Error,
                format!("invalid cache configuration: {cause}"),
            );
        };
        self.configure(size).inspect_err(report).is_ok()
    }

    fn on_tick(&mut self) {
        worker::maintain_if_due();
        stalls::tick();
        read_queue();
        if let Ok(now) = now() {
            waiters::wake_due(now);
            calls::expire(now);
        }
    }

    fn on_queue_ready(&mut self, _: u32) {
        read_queue();
    }

    fn get_type(&self) -> Option<ContextType> {
        Some(ContextType::HttpContext)
    }

    fn create_http_context(&self, id: u32) -> Option<Box<dyn HttpContext>> {
        Some(Box::new(Stream::new(id, self.settings.clone())))
    }
}
