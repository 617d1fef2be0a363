//! SQL injection and cross-site scripting, as libinjection detects them.

use crate::matching::Classes;

/// A value with none of these is never XSS.
pub const XSS_NEEDS: Classes = Classes::of(b"<=`");

/// The fingerprint, if `value` is an injection.
pub fn sqli(value: &[u8]) -> Option<Vec<u8>> {
    let result = libinjectionrs::detect_sqli(value);
    let found = result.is_injection();
    let fingerprint = result.fingerprint.filter(|_| found)?;
    Some(fingerprint.as_str().into())
}

pub fn xss(value: &[u8]) -> bool {
    libinjectionrs::detect_xss(value).is_injection()
}
