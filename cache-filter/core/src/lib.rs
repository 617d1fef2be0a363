//! HTTP caching decisions and storage, with no host and no clock.
