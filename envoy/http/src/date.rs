//! HTTP dates (RFC 9110, 5.6.7).

use std::time::Duration;

use crate::fields::number;

const MONTHS: [&[u8]; 12] = [
    b"jan", b"feb", b"mar", b"apr", b"may", b"jun", b"jul", b"aug", b"sep", b"oct", b"nov", b"dec",
];

/// Any of the three formats, as time since the Unix epoch. Unlike the `httpdate` crate it ignores
/// case (RFC 9111, 4.2) and does not check the day of the week, which origins get wrong.
pub fn date(text: &[u8]) -> Option<Duration> {
    let text = text.trim_ascii();
    let (weekday, rest) = text.split_at(text.iter().position(|b| !b.is_ascii_alphabetic())?);
    let (day, month, year, time) = match (weekday.len(), rest) {
        (3, [b',', b' ', rest @ ..]) => {
            let [day, month, year, time] = split(in_gmt(rest)?, b' ')?;
            (digits(day, 2)?, month, digits(year, 4)?, time)
        }
        (6..=9, [b',', b' ', rest @ ..]) => {
            let [date, time] = split(in_gmt(rest)?, b' ')?;
            let [day, month, year] = split(date, b'-')?;
            let year = digits(year, 2)?;
            let century = if year < 70 { 2000 } else { 1900 };
            (digits(day, 2)?, month, century + year, time)
        }
        (3, [b' ', a, b, c, b' ', rest @ ..]) => {
            let [day, time, year] = split(rest.strip_prefix(b" ").unwrap_or(rest), b' ')?;
            return instant(digits(year, 4)?, &[*a, *b, *c], number(day)?, time);
        }
        _ => return None,
    };
    instant(year, month, day, time)
}

fn instant(year: u64, month: &[u8], day: u64, time: &[u8]) -> Option<Duration> {
    let month = MONTHS.iter().position(|m| m.eq_ignore_ascii_case(month))? as u64;
    let [hour, minute, second] = split(time, b':')?.map(|part| digits(part, 2));
    let (hour, minute, second) = (hour?, minute?, second?);
    if year < 1970 || !(1..=31).contains(&day) || hour > 23 || minute > 59 || second > 60 {
        return None;
    }
    // With years that start in March, the leap day comes last.
    let (year, month) = (year - u64::from(month < 2), (month + 10) % 12);
    let days = year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day;
    let hours = (days - 719_469) * 24 + hour;
    Some(Duration::from_secs((hours * 60 + minute) * 60 + second))
}

fn in_gmt(text: &[u8]) -> Option<&[u8]> {
    let (rest, zone) = text.split_last_chunk::<4>()?;
    zone.eq_ignore_ascii_case(b" GMT").then_some(rest)
}

fn split<const N: usize>(text: &[u8], separator: u8) -> Option<[&[u8]; N]> {
    let mut parts = text.splitn(N, |&b| b == separator);
    let parts = std::array::from_fn(|_| parts.next().unwrap_or_default());
    parts.iter().all(|part| !part.is_empty()).then_some(parts)
}

fn digits(text: &[u8], count: usize) -> Option<u64> {
    number(text).filter(|_| text.len() == count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_three_formats_are_read_in_any_case_and_nothing_else() {
        for (text, seconds) in [
            ("Thu, 01 Jan 1970 00:00:00 GMT", Some(0)),
            ("Thu, 29 Feb 2024 23:59:58 GMT", Some(1_709_251_198)),
            ("MON, 29 FEB 2024 23:59:58 gmt", Some(1_709_251_198)),
            ("Thursday, 29-Feb-24 23:59:58 GMT", Some(1_709_251_198)),
            ("Thu Feb 29 23:59:58 2024", Some(1_709_251_198)),
            ("Fri Mar  1 00:00:00 2024", Some(1_709_251_200)),
            ("Fri, 31 Dec 9999 23:59:59 GMT", Some(253_402_300_799)),
            ("Thu, 29 Feb 2024 23:59:58 CET", None),
            ("Thu, 29 Feb 24 23:59:58 GMT", None),
            ("Thu, 29 Feb 2024 3:59:58 GMT", None),
            ("Thu,  29 Feb 2024 23:59:58 GMT", None),
            ("Thu, 00 Jan 1970 00:00:00 GMT", None),
            ("Mon, 01 Jan 0000 00:00:00 GMT", None),
            ("0", None),
            ("", None),
        ] {
            assert_eq!(
                date(text.as_bytes()).map(|d| d.as_secs()),
                seconds,
                "{text}"
            );
        }
    }
}
