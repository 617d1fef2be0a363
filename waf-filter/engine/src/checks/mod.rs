//! The tests behind SecLang's `@detect*`, `@validate*` and `@verify*` operators.

mod encoding;
mod injection;
mod numbers;

pub use encoding::{invalid_url_encoding, invalid_utf8};
pub use injection::{XSS_NEEDS, sqli, xss};
pub use numbers::{cpf, luhn, ssn, svnr};
