//! What the gateway does as an edge proxy.

mod compression;
pub mod gates;
mod limits;
mod routes;
mod security_headers;
mod state;
mod telemetry;
mod tls;
mod upstreams;
