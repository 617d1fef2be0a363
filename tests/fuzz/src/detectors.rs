//! A value, through the SQL and XSS detectors, which are a third party's, and our own checks.

use redan_engine::checks;
use redan_engine::matching::Classes;

pub fn check(value: &[u8]) -> bool {
    if let Some(fingerprint) = checks::sqli(value) {
        assert!((1..=8).contains(&fingerprint.len()), "{fingerprint:?}");
    }
    let may_be_xss = Classes::scan(value).0 & checks::XSS_NEEDS.0 != 0;
    assert!(may_be_xss || !checks::xss(value));
    let checks = [
        checks::xss,
        checks::luhn,
        checks::cpf,
        checks::ssn,
        checks::svnr,
        checks::invalid_utf8,
        checks::invalid_url_encoding,
    ];
    std::hint::black_box(checks.map(|check| check(value)));
    true
}

pub fn seeds() -> Vec<Vec<u8>> {
    crate::samples::values()
}
