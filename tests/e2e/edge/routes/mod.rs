//! Rewrites, redirects, splits and header edits.
