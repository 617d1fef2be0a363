//! `Accept-Encoding` (RFC 9110, 12.5.3).

use crate::Fields;

/// Each coding that a request names, with whether it is acceptable: its weight is not zero.
pub fn named(request: Fields<'_>) -> impl Iterator<Item = (&[u8], bool)> {
    request.list("accept-encoding").map(|member| {
        let mut parts = member.split(|&b| b == b';').map(<[u8]>::trim_ascii);
        let coding = parts.next().unwrap_or_default();
        let is_zero = |parameter: &[u8]| match parameter {
            [b'q' | b'Q', b'=', weight @ ..] => weight.iter().all(|b| b"0.".contains(b)),
            _ => false,
        };
        (coding, !parts.any(is_zero))
    })
}

/// Whether the client says that it can read a compressed `coding`, such as `gzip`.
pub fn accepts(request: Fields<'_>, coding: &str) -> bool {
    let verdict = |name: &str| {
        let own = named(request).filter(|(n, _)| n.eq_ignore_ascii_case(name.as_bytes()));
        own.map(|(_, acceptable)| acceptable).min()
    };
    verdict(coding).or_else(|| verdict("*")).unwrap_or(false)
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
            assert_eq!(accepts(Fields(&request), "gzip"), expected, "{value}");
        }
    }
}
