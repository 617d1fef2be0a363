//! ModSecurity's audit log in its native format: for each request, parts with a letter each.

use std::collections::BTreeMap;

use super::{Record, Request, address, words};
use crate::http1::Head;

/// The letter of the part that this line begins: `--1a2b3c4d-B--`, or in version 3 `---AbCd1234---B--`.
pub(super) fn part_begun_by(line: &[u8]) -> Option<(&[u8], u8)> {
    match line
        .trim_ascii_end()
        .strip_prefix(b"--")?
        .strip_suffix(b"--")?
    {
        [id @ .., b'-', letter @ b'A'..=b'Z'] if (8..=12).contains(&id.len()) => {
            Some((id, *letter))
        }
        _ => None,
    }
}

pub(super) fn parse(record: &[u8]) -> Result<Record, String> {
    let own_id = part_begun_by(
        record
            .split(|&byte| byte == b'\n')
            .next()
            .unwrap_or_default(),
    );
    let (mut parts, mut letter) = (BTreeMap::<u8, Vec<u8>>::new(), b'A');
    for line in record.split_inclusive(|&byte| byte == b'\n') {
        // A body may hold such a line, but does not know the id.
        match part_begun_by(line).filter(|(id, _)| Some(*id) == own_id.map(|(own, _)| own)) {
            Some((_, next)) => letter = next,
            None => parts.entry(letter).or_default().extend(line),
        }
    }
    let head = [
        parts.get(&b'B').ok_or("the record has no part B")?,
        &b"\n\n"[..],
    ]
    .concat();
    let head = Head::read(&mut head.as_slice()).map_err(|_| "the request's head is malformed")?;
    let word = |position| String::from_utf8_lossy(head.word(position));
    let mut request = Request::new(&word(0), head.word(1), &word(2))?;
    for (name, value) in &head.headers {
        request.add_header(name, value);
    }
    // `[TIME] ID CLIENT PORT SERVER PORT`
    let summary = String::from_utf8_lossy(parts.get(&b'A').map_or(&[][..], Vec::as_slice));
    if let Some((time, rest)) = summary.trim_start_matches('[').split_once("] ") {
        request.time = words::common_time(time);
        request.client = rest.split(' ').nth(1).and_then(address);
    }
    let mut body = parts.remove(&b'C');
    // The log adds line ends of its own.
    if let Some(body) = &mut body {
        let length = request
            .header("content-length")
            .and_then(|own| str::from_utf8(own).ok());
        let declared = length.and_then(|own| own.parse().ok());
        body.truncate(declared.unwrap_or(body.trim_ascii_end().len()));
    }
    Ok(request.complete_with_headers(body))
}
