//! WAF and HTTP cache for Envoy, and their xDS control plane.
