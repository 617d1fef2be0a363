//! `redan top`.
