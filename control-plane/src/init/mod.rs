//! `redan init`.
