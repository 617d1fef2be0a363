//! Whether a value is well encoded.

/// Truncated and overlong sequences, surrogates and stray bytes are all invalid.
pub fn invalid_utf8(value: &[u8]) -> bool {
    str::from_utf8(value).is_err()
}

/// Whether some `%` lacks its two hexadecimal digits.
pub fn invalid_url_encoding(value: &[u8]) -> bool {
    memchr::memchr_iter(b'%', value).any(|at| {
        let digits = value.get(at + 1..at + 3);
        !digits.is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_well_formed_utf8_is_valid() {
        for valid in ["", "plain\0", "é€😀"] {
            assert!(!invalid_utf8(valid.as_bytes()), "{valid}");
        }
        for invalid in [&b"\xc0\xaf"[..], b"a\xe2\x82", b"\x80", b"\xed\xa0\x80"] {
            assert!(invalid_utf8(invalid), "{invalid:?}");
        }
    }

    #[test]
    fn each_percent_sign_needs_two_hex_digits() {
        for valid in ["", "a+b", "%2F%2f"] {
            assert!(!invalid_url_encoding(valid.as_bytes()), "{valid}");
        }
        for invalid in ["%", "a%2", "%2g", "%%20", "%20%u0041"] {
            assert!(invalid_url_encoding(invalid.as_bytes()), "{invalid}");
        }
    }
}
