//! Why a host could not do what it was asked.

use std::fmt;

/// A host call's failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    NotFound,
    BadArgument,
    CasMismatch,
    Other(u32),
}

pub type Result<T> = std::result::Result<T, Error>;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotFound => f.write_str("the host has no such item"),
            Self::BadArgument => f.write_str("the host refused the call"),
            Self::CasMismatch => f.write_str("another worker changed the value"),
            Self::Other(status) => write!(f, "the host answered with status {status}"),
        }
    }
}

impl std::error::Error for Error {}
