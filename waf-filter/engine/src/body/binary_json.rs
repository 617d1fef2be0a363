//! MessagePack and CBOR (RFC 8949), as the fields that the same data would have in JSON.

use super::Fault;
use crate::request::{Fields, Name, Place, Span};
use crate::turns;

const MALFORMED: Fault = Fault::Malformed("not MessagePack or CBOR");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    MessagePack,
    Cbor,
}

/// What the first bytes of a value say. A count of `None` runs up to a `Break`.
enum Head {
    Text(u64),
    Bytes(u64),
    /// A string in pieces.
    Chunks,
    Array(Option<u64>),
    Map(Option<u64>),
    /// A number, a constant or an extension, with this many more bytes.
    Other(u64),
    Break,
}

struct Open {
    field: u32,
    is_map: bool,
    /// Keys count too.
    len: Option<u64>,
    read: u64,
    key: Name,
}

pub(crate) async fn parse(
    body: &[u8],
    dialect: Dialect,
    max_depth: usize,
    fields: &mut Fields,
) -> Result<(), Fault> {
    let (mut rest, mut open) = (body, Vec::<Open>::new());
    loop {
        while open.pop_if(|own| own.len == Some(own.read)).is_some() {}
        if open.is_empty() && rest.is_empty() {
            return Ok(());
        }
        turns::after(turns::PER_FIELD).await;
        let (mut members, mut is_map) = (None, false);
        let (place, value) = match dialect.head(&mut rest)? {
            Head::Break => {
                open.pop_if(|own| own.len.is_none()).ok_or(MALFORMED)?;
                continue;
            }
            Head::Text(len) => (Place::Json, Span::in_body(body, take(&mut rest, len)?)),
            Head::Bytes(len) => {
                let bytes = take(&mut rest, len)?;
                let place = str::from_utf8(bytes).map_or(Place::FileContent, |_| Place::Json);
                // To PHP, any bytes are a string.
                if place == Place::FileContent {
                    super::strings::parse(body, bytes, fields).await?;
                }
                (place, Span::in_body(body, bytes))
            }
            Head::Chunks => (Place::Json, fields.keep(&chunks(&mut rest).await?)),
            Head::Other(len) => {
                let bytes = take(&mut rest, len)?;
                // No number is longer.
                if len > 8 {
                    super::strings::parse(body, bytes, fields).await?;
                }
                (Place::JsonLiteral, Span::default())
            }
            Head::Array(len) => {
                members = Some(len);
                (Place::JsonBranch, Span::default())
            }
            Head::Map(len) => {
                (members, is_map) = (Some(len.map(|pairs| pairs.saturating_mul(2))), true);
                (Place::JsonBranch, Span::default())
            }
        };
        let (parent, name) = match open.last_mut() {
            // Any text is a series of small numbers in MessagePack.
            None if members.is_none() => return Err(MALFORMED),
            None => (Fields::NO_PARENT, Name::default()),
            Some(own) => {
                let (position, is_key) = (own.read as u32, own.is_map && own.read % 2 == 0);
                own.read += 1;
                if is_key && members.is_none() {
                    own.key = Name::Text(value);
                    continue;
                }
                let key = std::mem::take(&mut own.key);
                let name = if own.is_map {
                    key
                } else {
                    Name::Index(position)
                };
                (own.field, name)
            }
        };
        let field = fields.add_child(parent, place, name, value)?;
        if let Some(len) = members {
            if open.len() >= max_depth {
                return Err(Fault::TooDeep);
            }
            open.push(Open {
                field,
                is_map,
                len,
                read: 0,
                key: Name::default(),
            });
        }
    }
}

impl Dialect {
    fn head(self, rest: &mut &[u8]) -> Result<Head, Fault> {
        match self {
            Self::MessagePack => message_pack(rest),
            Self::Cbor => cbor(rest),
        }
    }
}

fn message_pack(rest: &mut &[u8]) -> Result<Head, Fault> {
    let first = number(rest, 1)?;
    Ok(match first {
        0x80..=0x8f => Head::Map(Some(first & 0x0f)),
        0x90..=0x9f => Head::Array(Some(first & 0x0f)),
        0xa0..=0xbf => Head::Text(first & 0x1f),
        0xc1 => return Err(MALFORMED),
        0xc4..=0xc6 => Head::Bytes(number(rest, 1 << (first - 0xc4))?),
        0xc7..=0xc9 => Head::Other(number(rest, 1 << (first - 0xc7))? + 1),
        0xca..=0xd3 => Head::Other(1 << (first % 4)),
        0xd4..=0xd8 => Head::Other((1 << (first - 0xd4)) + 1),
        0xd9..=0xdb => Head::Text(number(rest, 1 << (first - 0xd9))?),
        0xdc..=0xdd => Head::Array(Some(number(rest, 2 << (first - 0xdc))?)),
        0xde..=0xdf => Head::Map(Some(number(rest, 2 << (first - 0xde))?)),
        _ => Head::Other(0),
    })
}

fn cbor(rest: &mut &[u8]) -> Result<Head, Fault> {
    const TAG: u64 = 6;
    const MAX_TAGS: usize = 16;
    for _ in 0..MAX_TAGS {
        let first = number(rest, 1)?;
        let argument = match first & 0x1f {
            small @ ..24 => Some(small),
            size @ 24..28 => Some(number(rest, 1 << (size - 24))?),
            31 => None,
            _ => break,
        };
        return Ok(match (first >> 5, argument) {
            (TAG, Some(_)) => continue,
            (2, Some(len)) => Head::Bytes(len),
            (3, Some(len)) => Head::Text(len),
            (2 | 3, None) => Head::Chunks,
            (4, len) => Head::Array(len),
            (5, len) => Head::Map(len),
            (7, None) => Head::Break,
            (_, Some(_)) => Head::Other(0),
            (_, None) => break,
        });
    }
    Err(MALFORMED)
}

async fn chunks(rest: &mut &[u8]) -> Result<Vec<u8>, Fault> {
    let mut whole = Vec::new();
    loop {
        turns::after(turns::PER_FIELD).await;
        match cbor(rest)? {
            Head::Text(len) | Head::Bytes(len) => whole.extend_from_slice(take(rest, len)?),
            Head::Break => return Ok(whole),
            _ => return Err(MALFORMED),
        }
    }
}

fn take<'a>(rest: &mut &'a [u8], len: u64) -> Result<&'a [u8], Fault> {
    let len = usize::try_from(len).map_err(|_| Fault::Cut)?;
    rest.split_off(..len).ok_or(Fault::Cut)
}

/// Big-endian.
fn number(rest: &mut &[u8], len: u64) -> Result<u64, Fault> {
    let bytes = take(rest, len)?.iter();
    Ok(bytes.fold(0, |number, &byte| number << 8 | u64::from(byte)))
}
