//! Runs an `HttpFilter`.

mod carrier;
mod reply;
mod request;
mod worker;

use std::rc::Rc;

use redan_filter_api::HttpFilter;

use self::carrier::CarrierStream;
use self::request::Request;
use self::worker::Worker;
use crate::abi::hooks::{Configure, Filter, HttpFactory};
use crate::configs::Configs;

/// A filter on requests, under this `filter_name`.
pub fn http<F: HttpFilter>(name: &'static str) -> Filter {
    let configs = Configs::<F::Plugin>::leak(name);
    let configure = move |envoy: &_, name: &str, bytes: &_| -> Option<HttpFactory> {
        if name.ends_with(redan_filter_api::carrier::FILTER_SUFFIX) {
            let (ids, _) = configs.define_metrics(envoy, Vec::new());
            return Some(Box::new(move |stream| {
                let worker = Worker::<Request<F>>::of(configs);
                Rc::new(CarrierStream::new(worker, stream, ids.clone()))
            }));
        }
        let main = Worker::<Request<F>>::of(configs).plugins.worker;
        let registration = configs.load(main, envoy, name, bytes)?;
        Some(Box::new(move |stream| {
            Request::<F>::begin(&registration, stream)
        }))
    };
    Filter {
        name,
        configure: Configure::Http(Box::new(configure)),
    }
}
