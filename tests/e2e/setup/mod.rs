//! `redan init`, `redan doctor`, and what all commands share.
