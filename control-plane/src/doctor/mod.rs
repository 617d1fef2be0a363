//! `redan doctor`.
