//! One configuration. Requests in flight keep theirs when a new one arrives.

use std::error::Error;
use std::rc::Rc;
use std::time::Duration;

use proxy_wasm::traits::{Context, HttpContext, RootContext};
use proxy_wasm::types::ContextType;
use redan_cache_core::{Config, Routes, config_version};
use redan_filter_support::{Level, log, plugin_configuration};

use crate::exchange::Exchange;
use crate::{metrics, worker};

const MAINTENANCE_PERIOD: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Root {
    routes: Option<Rc<Routes>>,
}

impl Root {
    fn configure(&mut self, size: usize) -> Result<(), Box<dyn Error>> {
        let json = plugin_configuration(size)?;
        let config = Config::from_json(&json)?;
        self.routes = Some(Rc::new(Routes::new(&config)));
        self.set_tick_period(MAINTENANCE_PERIOD);
        worker::set_budget(config.max_memory_mb);
        metrics::configured(config_version(&json));
        Ok(())
    }
}

impl Context for Root {}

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
        worker::maintain();
    }

    fn get_type(&self) -> Option<ContextType> {
        Some(ContextType::HttpContext)
    }

    fn create_http_context(&self, _: u32) -> Option<Box<dyn HttpContext>> {
        Some(Box::new(Exchange::new(self.routes.clone())))
    }
}
