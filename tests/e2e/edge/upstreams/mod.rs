//! Balancing, health and retries.
