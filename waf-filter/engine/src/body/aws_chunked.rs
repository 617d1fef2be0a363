//! `Content-Encoding: aws-chunked`, in which S3's clients add signatures and checksums to a body.
//!
//! The framing may hold nothing else, since a server that does not know it would read that as content.

use std::io;

use crate::request::split_once;
use crate::turns;

/// Appends the chunks' content, up to a fault or until `out` is longer than `limit`.
pub(super) async fn decode(input: &mut &[u8], limit: usize, out: &mut Vec<u8>) -> io::Result<()> {
    let outcome = chunks(input, limit, out).await;
    outcome.ok_or_else(|| io::ErrorKind::InvalidData.into())
}

/// Where the input ends early, all of it is taken.
async fn chunks(input: &mut &[u8], limit: usize, out: &mut Vec<u8>) -> Option<()> {
    while out.len() <= limit {
        let (size, extension) = split_once(line(input)?, b';');
        let size = usize::from_str_radix(str::from_utf8(size).ok()?, 16).ok()?;
        if !extension.is_empty() && !is_checksum(extension.strip_prefix(b"chunk-signature=")?) {
            return None;
        }
        if size == 0 {
            return trailers(input).await;
        }
        turns::after(size.min(input.len()) + turns::PER_FIELD).await;
        out.extend_from_slice(input.split_off(..size.min(input.len()))?);
        line(input).filter(|end| end.is_empty())?;
    }
    Some(())
}

async fn trailers(input: &mut &[u8]) -> Option<()> {
    while !input.is_empty() {
        turns::after(turns::PER_FIELD).await;
        let trailer = line(input)?.trim_ascii();
        let (name, value) = split_once(trailer, b':');
        let is_known = name.starts_with(b"x-amz-") && is_checksum(name) && is_checksum(value);
        (is_known || trailer.is_empty()).then_some(())?;
    }
    Some(())
}

fn line<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = memchr::memchr(b'\n', input).map_or(input.len(), |end| end + 1);
    let line = input.split_off(..len)?.strip_suffix(b"\n")?;
    Some(line.strip_suffix(b"\r").unwrap_or(line))
}

fn is_checksum(text: &[u8]) -> bool {
    let is_digit = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=-*".contains(byte);
    text.len() <= 256 && text.iter().all(is_digit)
}
