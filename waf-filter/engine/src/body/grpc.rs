//! Splits a gRPC stream into messages as its chunks arrive.
//!
//! No chunk has to wait: a message is of no use to the upstream until its last byte, and the chunk
//! with that byte is released only after the message has its verdict.

use super::{Extent, Fault};
use crate::transform::Transform;

const HEADER_LEN: usize = 5;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Message {
    pub bytes: Vec<u8>,
    /// The whole length, of which `bytes` may be a prefix.
    pub len: usize,
    pub compressed: bool,
    pub extent: Extent,
}

#[derive(Debug, Default)]
pub(crate) struct Frames {
    header: Vec<u8>,
    message: Vec<u8>,
    /// The rest of a message that was cut at the inspection limit.
    skip: usize,
}

impl Frames {
    /// Reads from `chunk` up to the end of the next message, or `keep` bytes into it.
    pub fn next(&mut self, chunk: &mut &[u8], keep: usize) -> Result<Option<Message>, Fault> {
        self.skip -= take(chunk, self.skip).len();
        self.header
            .extend_from_slice(take(chunk, HEADER_LEN - self.header.len()));
        // Bit 0 marks compression; bits 1 and 7 end a Connect and a gRPC-Web stream.
        let flags = self.header.first().copied().unwrap_or_default();
        if flags & !0x83 != 0 {
            return Err(Fault::Malformed("not a gRPC frame"));
        }
        let Some(len) = self.announced() else {
            return Ok(None);
        };
        let wanted = len.min(keep);
        self.message
            .extend_from_slice(take(chunk, wanted - self.message.len()));
        if self.message.len() < wanted {
            return Ok(None);
        }
        self.header.clear();
        self.skip = len - wanted;
        Ok(Some(Message {
            bytes: std::mem::take(&mut self.message),
            len,
            compressed: flags & 1 != 0,
            extent: if wanted < len {
                Extent::Prefix
            } else {
                Extent::Whole
            },
        }))
    }

    /// The length of the message that is being read.
    pub fn announced(&self) -> Option<usize> {
        let len = self.header.get(1..)?.try_into().ok()?;
        Some(u32::from_be_bytes(len) as usize)
    }

    pub fn held(&self) -> usize {
        self.header.len() + self.message.len()
    }

    /// The bytes that did not become a message.
    pub fn into_unread(self) -> Vec<u8> {
        [self.header, self.message].concat()
    }
}

fn take<'a>(chunk: &mut &'a [u8], most: usize) -> &'a [u8] {
    chunk.split_off(..most.min(chunk.len())).unwrap_or_default()
}

/// gRPC-Web's text form. A client may encode each write by itself, so padding can stand anywhere.
pub(crate) fn from_text(text: &[u8]) -> Result<Vec<u8>, Fault> {
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=\r\n".contains(byte);
    if !text.iter().all(is_base64) {
        return Err(Fault::Malformed("not Base64"));
    }
    let (mut frames, mut piece) = (Vec::new(), Vec::new());
    for encoded in text.split(|&byte| byte == b'=') {
        if Transform::Base64DecodeExt.apply(encoded, &mut piece) {
            frames.extend_from_slice(&piece);
        }
    }
    Ok(frames)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_chunk_size_gives_the_same_messages() {
        let stream = b"\0\0\0\0\x02ab\0\0\0\0\0\0\0\0\0\x06cdefgh\0\0\0\0\x01i";
        for size in 1..=stream.len() {
            let (mut frames, mut seen) = (Frames::default(), Vec::new());
            for mut chunk in stream.chunks(size) {
                while let Some(message) = frames.next(&mut chunk, 4).unwrap() {
                    seen.push(String::from_utf8(message.bytes).unwrap());
                }
            }
            assert_eq!(seen, ["ab", "", "cdef", "i"], "{size}");
            assert_eq!(frames.held(), 0);
        }
    }
}
