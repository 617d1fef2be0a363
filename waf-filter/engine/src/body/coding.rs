//! Content codings (RFC 9110 section 8.4.1).

use std::cell::Cell;
use std::io::{self, BufRead, Read};

use brotli_decompressor::{BrotliDecoderParameter, Decompressor};
use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};

use super::media_type::is_ascii_compatible;
use super::{Extent, Fault, Format, aws_chunked, zstd};
use crate::turns;

const MAX_CODINGS: usize = 2;
/// A stream of empty blocks costs far more for each byte than any other work.
const INPUT_PER_STEP: usize = 4 << 10;
const OUTPUT_PER_STEP: usize = 128 << 10;

/// Clients put these, and character sets, where no coding is meant.
const MISNOMERS: [&str; 5] = ["none", "text", "plain", "7bit", "8bit"];
/// RFC 8188, and its last draft.
const CIPHERS: [&str; 2] = ["aes128gcm", "aesgcm"];

const SNAPPY_STREAM: &[u8] = b"\xff\x06\0\0sNaPpY";
/// Three bytes of a Snappy block copy 64 at most.
const MAX_SNAPPY_RATIO: usize = 22;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Coding {
    Gzip,
    Deflate,
    Brotli,
    Zstd,
    Snappy,
    AwsChunked,
}

/// The codings that header values list, in the order in which they were applied.
pub(crate) fn parse<'a>(values: impl Iterator<Item = &'a [u8]>) -> Result<Vec<Coding>, Fault> {
    let mut codings = Vec::new();
    for name in values.flat_map(|value| value.split(|&byte| byte == b',')) {
        codings.push(match name.trim_ascii().to_ascii_lowercase().as_slice() {
            b"" | b"identity" => continue,
            _ if codings.len() == MAX_CODINGS => return Err(Fault::UnknownEncoding),
            b"gzip" | b"x-gzip" => Coding::Gzip,
            b"deflate" => Coding::Deflate,
            b"br" => Coding::Brotli,
            b"zstd" => Coding::Zstd,
            b"snappy" | b"x-snappy-framed" => Coding::Snappy,
            b"aws-chunked" => Coding::AwsChunked,
            _ => return Err(Fault::UnknownEncoding),
        });
    }
    Ok(codings)
}

/// As [`parse`], for a request whose type names `format`. That changes if the body is encrypted.
pub(crate) fn parse_from_client<'a>(
    values: impl Iterator<Item = &'a [u8]>,
    format: &mut Format,
) -> Result<Vec<Coding>, Fault> {
    let is_among = |list: &[&str], name: &[u8]| {
        (list.iter()).any(|own| name.eq_ignore_ascii_case(own.as_bytes()))
    };
    let mut is_encrypted = false;
    let names = values.flat_map(|value| value.split(|&byte| byte == b','));
    let codings = parse(names.map(<[u8]>::trim_ascii).filter(|name| {
        is_encrypted |= is_among(&CIPHERS, name);
        !is_among(&CIPHERS, name) && !is_among(&MISNOMERS, name) && !is_ascii_compatible(name)
    }))?;
    // These leave text in plain view, where a server that ignores them would find other fields.
    let is_form = matches!(
        format,
        Format::Form | Format::Multipart { .. } | Format::Unlabelled
    );
    if is_form && (codings.contains(&Coding::Snappy) || codings.contains(&Coding::AwsChunked)) {
        return Err(Fault::UnknownEncoding);
    }
    if is_encrypted && matches!(format, Format::Unlabelled | Format::Unknown) {
        *format = Format::Encrypted;
    }
    Ok(codings)
}

/// Undoes `codings`, and returns at most `limit` bytes. The fault is [`Fault::Expansion`] when
/// there were more; the bytes are then a prefix.
pub(crate) async fn decode(
    mut bytes: Vec<u8>,
    codings: &[Coding],
    extent: Extent,
    limit: usize,
) -> (Vec<u8>, Result<(), Fault>) {
    let mut result = Ok(());
    for coding in codings.iter().rev() {
        let (mut input, mut out) = (bytes.as_slice(), Vec::new());
        let read = inflate(*coding, &mut input, limit, &mut out).await;
        if out.len() > limit
            || read
                .as_ref()
                .is_err_and(|e| e.kind() == io::ErrorKind::FileTooLarge)
        {
            out.truncate(limit);
            result = result.and(Err(Fault::Expansion));
        } else if !input.is_empty() || (read.is_err() && extent == Extent::Whole) {
            result = result.and(Err(Fault::Malformed("damaged content coding")));
        }
        // A body that is not what it claims is inspected as it came.
        if !out.is_empty() || read.is_ok() {
            bytes = out;
        }
    }
    (bytes, result)
}

/// Stops once `out` is longer than `limit`.
async fn inflate(
    coding: Coding,
    input: &mut &[u8],
    limit: usize,
    out: &mut Vec<u8>,
) -> io::Result<()> {
    let (is_zlib, allowance) = (has_zlib_header(input), Cell::new(0));
    let input = Metered {
        rest: input,
        allowance: &allowance,
    };
    let mut decoder: Box<dyn Read> = match coding {
        Coding::Gzip => Box::new(MultiGzDecoder::new(input)),
        Coding::Deflate if is_zlib => Box::new(ZlibDecoder::new(input)),
        // Clients and servers have long used the name for the bare stream too.
        Coding::Deflate => Box::new(DeflateDecoder::new(input)),
        Coding::Zstd => return zstd::decode(input.rest, limit, out).await,
        Coding::AwsChunked => return aws_chunked::decode(input.rest, limit, out).await,
        Coding::Snappy if input.rest.starts_with(SNAPPY_STREAM) => {
            Box::new(snap::read::FrameDecoder::new(input.rest))
        }
        Coding::Snappy => return snappy_block(input.rest, limit, out),
        Coding::Brotli => {
            let mut decoder = Decompressor::new(input, 4096);
            // A large window would let six bytes ask for a gibibyte.
            decoder.set_parameter(BrotliDecoderParameter::BROTLI_DECODER_PARAM_LARGE_WINDOW, 0);
            Box::new(decoder)
        }
    };
    // The brotli decoder reports bytes after its stream only when it is read once more.
    let mut ends = 0;
    while ends < 2 && out.len() <= limit {
        allowance.set(INPUT_PER_STEP);
        let room = (limit + 1 - out.len()).min(OUTPUT_PER_STEP);
        match (&mut decoder).take(room as u64).read_to_end(out) {
            Ok(read) if read < room => ends += 1,
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
            _ => turns::after(turns::QUANTUM).await,
        }
    }
    Ok(())
}

/// A block cannot be decoded in part.
fn snappy_block(input: &mut &[u8], limit: usize, out: &mut Vec<u8>) -> io::Result<()> {
    match snap::raw::decompress_len(input)? {
        len if len / MAX_SNAPPY_RATIO > input.len() => Err(io::ErrorKind::InvalidData.into()),
        len if len > limit => Err(io::ErrorKind::FileTooLarge.into()),
        _ => {
            *out = snap::raw::Decoder::new().decompress_vec(std::mem::take(input))?;
            Ok(())
        }
    }
}

/// Makes a decoder stop after so much input, which need not bring any output.
struct Metered<'a, 'b> {
    rest: &'a mut &'b [u8],
    allowance: &'a Cell<usize>,
}

impl BufRead for Metered<'_, '_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        match self.rest.get(..self.allowance.get()) {
            Some([]) if !self.rest.is_empty() => Err(io::ErrorKind::WouldBlock.into()),
            allowed => Ok(allowed.unwrap_or(self.rest)),
        }
    }

    fn consume(&mut self, amount: usize) {
        self.rest.consume(amount);
        self.allowance.update(|left| left.saturating_sub(amount));
    }
}

impl Read for Metered<'_, '_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let amount = self.fill_buf()?.read(out)?;
        self.consume(amount);
        Ok(amount)
    }
}

fn has_zlib_header(input: &[u8]) -> bool {
    matches!(*input, [method, flags, ..]
        if method & 0x0f == 8 && u16::from_be_bytes([method, flags]) % 31 == 0)
}
