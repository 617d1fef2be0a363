//! `Accept-Encoding` (RFC 9110, 12.5.3).

use crate::Fields;

/// In thousandths.
const FULL_WEIGHT: u16 = 1000;

/// Each coding that a request names, with whether it is acceptable: its weight is not zero.
pub fn named(request: Fields<'_>) -> impl Iterator<Item = (&[u8], bool)> {
    weighed(request).map(|(coding, weight)| (coding, weight > 0))
}

/// How much the client wants `coding`, from 0 to 1000, if it says.
pub fn weight(request: Fields<'_>, coding: &str) -> Option<u16> {
    let of = |name: &str| {
        let own = weighed(request).filter(|(n, _)| n.eq_ignore_ascii_case(name.as_bytes()));
        own.map(|(_, weight)| weight).min()
    };
    of(coding).or_else(|| of("*"))
}

fn weighed(request: Fields<'_>) -> impl Iterator<Item = (&[u8], u16)> {
    request.list("accept-encoding").map(|member| {
        let mut parts = member.split(|&b| b == b';').map(<[u8]>::trim_ascii);
        let coding = parts.next().unwrap_or_default();
        let weights = parts.filter_map(|parameter| match parameter {
            [b'q' | b'Q', b'=', value @ ..] => Some(thousandths(value)),
            _ => None,
        });
        (coding, weights.min().unwrap_or(FULL_WEIGHT))
    })
}

/// Only zeros refuse a coding, however the rest is written.
fn thousandths(value: &[u8]) -> u16 {
    match value {
        _ if value.iter().all(|b| b"0.".contains(b)) => 0,
        [b'0', b'.', digits @ ..] | [b'.', digits @ ..]
            if digits.iter().all(u8::is_ascii_digit) =>
        {
            let scaled = digits.iter().zip([100, 10, 1]);
            (scaled.map(|(digit, unit)| u16::from(digit - b'0') * unit))
                .sum::<u16>()
                .max(1)
        }
        _ => FULL_WEIGHT,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zero_weight_refuses_and_a_star_stands_for_the_rest() {
        for (value, expected) in [
            ("br, GZIP", true),
            ("gzip; q=0.001", true),
            ("*", true),
            ("gzip;q=0.000, *", false),
            ("br", false),
            ("", false),
        ] {
            let request = [(&b"accept-encoding"[..], value.as_bytes())];
            let accepted = weight(Fields(&request), "gzip") > Some(0);
            assert_eq!(accepted, expected, "{value}");
        }
    }
}
