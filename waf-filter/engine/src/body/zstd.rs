//! Zstandard (RFC 8878).

use std::io;

use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use crate::turns;

/// A block inflates to 128 KiB at most, and may be empty.
const BLOCK_WORK: usize = turns::QUANTUM / 4;
/// What RFC 9659 lets a sender ask for. A larger window may be as large as the limit, since the
/// decoder fills it before anything comes out.
const USUAL_WINDOW: usize = 8 << 20;
/// An empty last block, and a checksum in case the frame has one.
const END_OF_FRAME: [u8; 7] = [1, 0, 0, 0, 0, 0, 0];

/// Appends what `input` inflates to, up to a fault or until `out` is longer than `limit`.
pub(super) async fn decode(input: &mut &[u8], limit: usize, out: &mut Vec<u8>) -> io::Result<()> {
    let one_block = || BlockDecodingStrategy::UptoBlocks(1);
    while !input.is_empty() && out.len() <= limit {
        turns::after(BLOCK_WORK).await;
        let mut frame = FrameDecoder::new();
        frame.set_max_window_size(limit.clamp(USUAL_WINDOW, 4 * USUAL_WINDOW) as u64);
        match frame.init(&mut *input) {
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                length,
                ..
            })) => {
                *input = input.get(length as usize..).unwrap_or_default();
                continue;
            }
            started => started.map_err(|_| io::ErrorKind::InvalidData)?,
        }
        let mut is_sound = true;
        while is_sound && !frame.is_finished() && out.len() <= limit {
            turns::after(BLOCK_WORK).await;
            is_sound = frame.decode_blocks(&mut *input, one_block()).is_ok();
            frame.collect_to_writer(&mut *out)?;
        }
        // The decoder keeps a window of its output until the frame ends, and a prefix has no end.
        if !frame.is_finished() && frame.decode_blocks(&END_OF_FRAME[..], one_block()).is_ok() {
            frame.collect_to_writer(&mut *out)?;
        }
        if !is_sound {
            return Err(io::ErrorKind::InvalidData.into());
        }
    }
    Ok(())
}
