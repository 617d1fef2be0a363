//! A filter's configuration in a form that fits a ConfigMap.
//!
//! Format 1 is [`HEADER`], then a bundle or a policy's JSON, compressed with brotli.

use std::borrow::Cow;
use std::io::Read;

use brotli_decompressor::Decompressor;

use crate::Problem;
use crate::packed::MAX_SOURCE;

const MAGIC: &[u8] = b"REDANZIP";
/// With the format's number in 4 bytes, little-endian.
pub const HEADER: &[u8] = b"REDANZIP\x01\0\0\0";

/// Any other configuration stays as it is.
pub(crate) fn open(configuration: &[u8]) -> Result<Cow<'_, [u8]>, Problem> {
    if !configuration.starts_with(MAGIC) {
        return Ok(configuration.into());
    }
    let stream = configuration.strip_prefix(HEADER).ok_or_else(|| {
        Problem::general("the compressed policy has a newer format; upgrade the filter")
    })?;
    let mut plain = Vec::new();
    (Decompressor::new(stream, 1 << 16).take(MAX_SOURCE as u64))
        .read_to_end(&mut plain)
        .map_err(|_| Problem::general("the compressed policy is damaged"))?;
    Ok(plain.into())
}
