//! The page with a puzzle, and who gets it.

use crate::{COOKIE, Puzzle};

/// The page loads nothing, and holds nothing of the request.
pub const CONTENT_SECURITY_POLICY: &str =
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";

/// Whether the request is a browser's navigation, and no script's or library's. Browsers say so
/// only over HTTPS.
pub fn is_wanted(accept: &[u8], fetch_mode: Option<&[u8]>) -> bool {
    let mut types = accept.split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
    redan_http::page::is_wanted(accept)
        && match fetch_mode {
            Some(mode) => mode == b"navigate",
            None => types.any(|own| own.starts_with(b"application/xhtml+xml")),
        }
}

/// `request_id` must hold no markup.
pub fn render(puzzle: &Puzzle, cookie_secs: u32, request_id: &str) -> String {
    format!(
        include_str!("page.html"),
        cookie = COOKIE,
        puzzle = puzzle,
        secs = cookie_secs,
        request_id = request_id,
        script = include_str!("solver.js"),
    )
}
