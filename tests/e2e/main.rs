//! Tests of the `redan` binary with a real Envoy, which `REDAN_ENVOY` or PATH must provide.

mod cache;
mod routing;

use redan_harness::{Redan, Site};

const REDAN: &str = env!("CARGO_BIN_EXE_redan");

fn site(config: &str) -> Site {
    Site::new(REDAN, config)
}

/// Starts `redan run`. See [`Site`] for what the configuration may leave out.
async fn run(config: &str) -> Redan {
    site(config).run().await
}
