//! The controller against a real API server, with the chart's rights, and a real Envoy as its proxy.
//!
//! The tests play the mesh and the kubelet. `tests/mesh` has the real istiod and Envoy Gateway.

mod lifecycle;
mod proxy;
mod teams;
mod world;
