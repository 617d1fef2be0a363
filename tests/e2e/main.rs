//! Tests of the `redan` binary with a real Envoy, which `REDAN_ENVOY` or PATH must provide.

mod applications;
mod cache;
mod chaos;
mod defence;
mod edge;
mod fleet;
mod foreign;
mod forwarding;
mod live;
mod manual;
mod mesh;
mod native;
mod offline;
mod packaging;
mod protocols;
mod released;
mod reload;
mod routing;
mod rules;
mod schemas;
mod security;
mod setup;
mod shared;
mod sites;
mod supervision;
mod waf;
mod watch;

use redan_harness::{Origin, Redan, Site};

const REDAN: &str = env!("CARGO_BIN_EXE_redan");

/// `make chaos` and `make soak` name the release build in `REDAN_BINARY`.
fn site(config: &str) -> Site {
    let binary = std::env::var_os("REDAN_BINARY");
    Site::new(binary.unwrap_or(REDAN.into()), config)
}

/// Starts `redan run`. See [`Site`] for what the configuration may leave out.
async fn run(config: &str) -> Redan {
    site(config).run().await
}

/// Sends every path to the origin. Keys that are appended belong to the route.
fn single_route(origin: &Origin) -> String {
    let url = origin.url();
    format!("[upstreams]\napp = '{url}'\n[[route]]\npath = '/{{*rest}}'\nupstream = 'app'\n")
}
