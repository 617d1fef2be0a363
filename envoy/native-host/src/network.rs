//! Runs a `NetworkFilter`. Its plugin gets no timer, queue or call.

use std::cell::Cell;
use std::rc::Rc;

use redan_filter_api::NetworkFilter;

use crate::abi::EnvoyConnection;
use crate::abi::hooks::{CONTINUE, Configure, Filter, NetworkFactory, NetworkHooks, STOP};
use crate::configs::{Configs, Registration};
use crate::plugins::{Plugins, Running, on_this_thread};
use crate::scope::{Object, Scope};

/// A filter on connections, under this `filter_name`.
pub fn network<F: NetworkFilter>(name: &'static str) -> Filter {
    let configs = Configs::<F::Plugin>::leak(name);
    let configure = move |envoy: &_, name: &_, bytes: &_| -> Option<NetworkFactory> {
        let main = on_this_thread(|| Plugins::new(configs)).worker;
        let registration = configs.load(main, envoy, name, bytes)?;
        Some(Box::new(move |connection| {
            Rc::new(Connection::<F>::new(&registration, connection))
        }))
    };
    Filter {
        name,
        configure: Configure::Network(Box::new(configure)),
    }
}

struct Connection<F: NetworkFilter> {
    scope: Rc<Scope>,
    plugins: &'static Plugins<F::Plugin>,
    running: Option<Rc<Running<F::Plugin>>>,
    /// From its admission to its end.
    filter: Cell<Option<F>>,
}

impl<F: NetworkFilter> Connection<F> {
    fn new(registration: &Registration<F::Plugin>, envoy: EnvoyConnection) -> Self {
        let plugins = on_this_thread(|| Plugins::new(registration.configs));
        let scope = Rc::new(Scope {
            object: Object::Connection(envoy),
            worker: plugins.worker,
            metric_ids: registration.metric_ids.clone(),
        });
        Self {
            running: plugins.get(&scope, &registration.config),
            filter: Cell::new(None),
            scope,
            plugins,
        }
    }
}

impl<F: NetworkFilter> NetworkHooks for Connection<F> {
    fn connection(&self) -> Option<&EnvoyConnection> {
        match &self.scope.object {
            Object::Connection(connection) => Some(connection),
            _ => None,
        }
    }

    fn on_new_connection(&self) -> u32 {
        let admit = |own| {
            self.plugins
                .run(&self.scope, own, F::on_new_connection)
                .ok()?
        };
        let Some(filter) = self.running.as_deref().and_then(admit) else {
            self.connection().map(EnvoyConnection::close);
            return STOP;
        };
        self.filter.set(Some(filter));
        CONTINUE
    }

    fn on_end(&self) {
        if let (Some(filter), Some(own)) = (self.filter.take(), &self.running) {
            _ = self
                .plugins
                .run(&self.scope, own, |cx, host| filter.on_close(cx, host));
        }
    }
}
