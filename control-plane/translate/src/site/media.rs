//! A file's content type, and whether compressing it can pay.

use std::path::Path;

/// Types outside `text/`, `+xml` and `+json` that are not compressed already.
const COMPRESSIBLE: [&str; 12] = [
    "application/json",
    "application/pdf",
    "application/vnd.ms-fontobject",
    "application/wasm",
    "application/xml",
    "font/collection",
    "font/otf",
    "font/ttf",
    "image/bmp",
    "image/x-icon",
    "model/gltf-binary",
    "model/obj",
];

/// Text gets a charset only if it is UTF-8, since a header would overrule a page's own `<meta>`.
pub fn content_type(name: &Path, bytes: &[u8]) -> String {
    let is_utf8 = || str::from_utf8(bytes).is_ok() && !bytes.contains(&0);
    match by_name(name) {
        Some(kind) if kind.starts_with("text/") && is_utf8() => format!("{kind}; charset=utf-8"),
        Some(kind) => kind.to_owned(),
        None if is_utf8() => "text/plain; charset=utf-8".to_owned(),
        None => "application/octet-stream".to_owned(),
    }
}

fn by_name(name: &Path) -> Option<&'static str> {
    if name.ends_with("apple-app-site-association") {
        return Some("application/json");
    }
    // The crate's table is behind the IANA registry for these.
    match name.extension()?.to_str()?.to_ascii_lowercase().as_str() {
        "js" | "mjs" | "cjs" => Some("text/javascript"),
        "map" => Some("application/json"),
        "otf" => Some("font/otf"),
        "woff" => Some("font/woff"),
        "xml" => Some("application/xml"),
        other => mime_guess::from_ext(other).first_raw(),
    }
}

pub fn is_compressible(content_type: &str) -> bool {
    content_type.starts_with("text/")
        || content_type.ends_with("+xml")
        || content_type.ends_with("+json")
        || COMPRESSIBLE.contains(&content_type)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_type_follows_the_name_and_the_charset_the_content() {
        for (name, bytes, expected, compressible) in [
            ("a.HTML", "é".as_bytes(), "text/html; charset=utf-8", true),
            ("latin1.html", b"\xe9", "text/html", true),
            ("a.mjs", b"", "text/javascript; charset=utf-8", true),
            ("a.js.map", b"{}", "application/json", true),
            ("a.webmanifest", b"{}", "application/manifest+json", true),
            ("a.svg", b"<svg/>", "image/svg+xml", true),
            ("a.wasm", b"\0asm", "application/wasm", true),
            ("a.ttf", b"\0", "font/ttf", true),
            ("favicon.ico", b"\0", "image/x-icon", true),
            ("a.woff2", b"\0", "font/woff2", false),
            ("a.avif", b"\0", "image/avif", false),
            ("CNAME", b"a.example", "text/plain; charset=utf-8", true),
            ("blob", b"\0\x01", "application/octet-stream", false),
        ] {
            let found = content_type(Path::new(name), bytes);
            assert_eq!((&*found, is_compressible(&found)), (expected, compressible));
        }
    }
}
