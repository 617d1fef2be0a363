//! Opens a recording, and cuts it into lines or HAR entries without holding it whole.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::ControlFlow;
use std::sync::Arc;

use flate2::read::MultiGzDecoder;
use redan_config::text::{printable, visible};
use redan_engine::masked_path;
use redan_http::without_bom;

use super::{Record, har, line, modsecurity};

const MAX_LINE_BYTES: u64 = 1 << 20;
const MAX_PARTS_BYTES: u64 = 64 << 20;
/// Enough to tell the formats apart.
const START_BYTES: u64 = 512;

/// One line or entry, cut out but not yet parsed, so that other threads can do that.
pub enum Piece {
    Line(Vec<u8>),
    /// The members of a HAR entry that matter.
    Entry(har::Entry),
    /// The lines of one request in the audit log of ModSecurity.
    Parts(Vec<u8>),
    /// What could not even be cut out: the cause, and its start.
    Damage(String, Vec<u8>),
}

/// Where in which file a record is.
#[derive(Clone, Debug)]
pub struct Place {
    pub file: Arc<str>,
    /// From 1.
    pub number: u64,
    pub is_entry: bool,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.is_entry { ", entry " } else { ":" };
        write!(f, "{}{separator}{}", printable(&self.file), self.number)
    }
}

impl Piece {
    pub fn parse(&self) -> Result<Record, String> {
        match self {
            Self::Line(line) => line::parse(line),
            Self::Entry(entry) => entry.parse(),
            Self::Parts(parts) => modsecurity::parse(parts),
            Self::Damage(cause, _) => Err(cause.clone()),
        }
    }

    pub(super) fn size(&self) -> usize {
        match self {
            Self::Line(bytes) | Self::Parts(bytes) | Self::Damage(_, bytes) => bytes.len(),
            Self::Entry(entry) => entry.size(),
        }
    }

    /// Its start, up to where a query would begin, and without what looks like a token.
    pub(super) fn excerpt(&self) -> String {
        match self {
            Self::Line(bytes) | Self::Damage(_, bytes) => {
                let start = bytes.iter().take(200).take_while(|byte| **byte != b'?');
                format!(
                    "{:.80}",
                    visible(masked_path(&Vec::from_iter(start.copied())))
                )
            }
            Self::Entry(_) | Self::Parts(_) => String::new(),
        }
    }
}

/// Calls `emit` with each piece and its place. A fault that ends the file early is its last piece.
pub fn cut(name: &str, input: impl Read, emit: &mut dyn FnMut(Place, Piece) -> ControlFlow<()>) {
    let mut place = Place {
        file: name.into(),
        number: 0,
        is_entry: false,
    };
    if let Err(error) = read(input, &mut place, emit) {
        place.number += 1;
        let _ = emit(
            place,
            Piece::Damage(format!("the rest cannot be read: {error}"), Vec::new()),
        );
    }
}

fn read(
    input: impl Read,
    place: &mut Place,
    emit: &mut dyn FnMut(Place, Piece) -> ControlFlow<()>,
) -> io::Result<()> {
    let (start, input) = peek(input)?;
    let plain: Box<dyn Read> = match start.starts_with(b"\x1f\x8b") {
        true => Box::new(MultiGzDecoder::new(input)),
        false => Box::new(input),
    };
    let (start, input) = peek(plain)?;
    if start.starts_with(b"\xff\xfe") || start.starts_with(b"\xfe\xff") {
        return Err(io::Error::other("the file is UTF-16; save it as UTF-8"));
    }
    let mut input = BufReader::with_capacity(1 << 16, input);
    let text = without_bom(&start);
    input.read_exact(&mut vec![0; start.len() - text.len()])?;
    place.is_entry = har::begins(text);
    if place.is_entry {
        return har::entries(input, &mut |entry| {
            place.number += 1;
            emit(place.clone(), Piece::Entry(entry))
        });
    }
    loop {
        let mut line = Vec::new();
        let length = input
            .by_ref()
            .take(MAX_LINE_BYTES)
            .read_until(b'\n', &mut line)?;
        if length == 0 {
            return Ok(());
        }
        if let Some((id, b'A')) = modsecurity::part_begun_by(&line) {
            place.number += 1;
            let first = place.clone();
            let piece = parts(id, &line, &mut input, place)?;
            if emit(first, piece).is_break() {
                return Ok(());
            }
            continue;
        }
        let piece = if length as u64 == MAX_LINE_BYTES && !line.ends_with(b"\n") {
            input.skip_until(b'\n')?;
            Piece::Damage("the line is longer than 1 MiB".to_owned(), line)
        } else {
            Piece::Line(line.trim_ascii().to_vec())
        };
        place.number += 1;
        if piece.size() > 0 && emit(place.clone(), piece).is_break() {
            return Ok(());
        }
    }
}

/// Reads on from the line that begins part A to the one that ends the record.
fn parts(
    id: &[u8],
    first: &[u8],
    input: &mut impl BufRead,
    place: &mut Place,
) -> io::Result<Piece> {
    let (mut record, mut input) = (first.to_vec(), input.take(MAX_PARTS_BYTES));
    loop {
        let start = record.len();
        if input.read_until(b'\n', &mut record)? == 0 {
            let cause = "the record has no part Z, or is longer than 64 MiB";
            return Ok(Piece::Damage(cause.to_owned(), first.to_vec()));
        }
        place.number += 1;
        if modsecurity::part_begun_by(&record[start..]) == Some((id, b'Z')) {
            return Ok(Piece::Parts(record));
        }
    }
}

/// The first bytes, and a reader that still has them.
fn peek(mut input: impl Read) -> io::Result<(Vec<u8>, impl Read)> {
    let mut start = Vec::new();
    input.by_ref().take(START_BYTES).read_to_end(&mut start)?;
    Ok((start.clone(), io::Cursor::new(start).chain(input)))
}
