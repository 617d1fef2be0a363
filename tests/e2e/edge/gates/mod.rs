//! Rate limits, address lists, CORS and tokens.
