//! What the gateway does as an edge proxy.

mod gates;
mod routes;
mod state;
mod tls;
mod upstreams;
