//! Whether a file's name holds a hash of its content.
//!
//! A wrong yes keeps an old file in browsers for a year, and a wrong no costs a 304. So a name
//! that a person could have chosen is a no.

/// Where Next, Astro and SvelteKit put nothing but such files.
const HASHED_FOLDERS: [&str; 3] = ["/_next/static/", "/_astro/", "/_app/immutable/"];
/// What bundlers put between a hash and the extension.
const SUFFIXES: [&str; 5] = [".min", ".chunk", ".bundle", ".module", ".esm"];
const CODE: [&str; 4] = ["js", "mjs", "css", "wasm"];
const MEDIA: [&str; 16] = [
    "avif", "eot", "gif", "ico", "jpeg", "jpg", "mp3", "mp4", "otf", "png", "svg", "ttf", "webm",
    "webp", "woff", "woff2",
];
const SHORT_WORDS: [&str; 12] = [
    "bg", "by", "do", "go", "hi", "in", "it", "my", "no", "on", "to", "up",
];
const VITE_HASH_LENGTH: usize = 8;

/// `path` is below the site's root.
pub fn is_in(path: &str) -> bool {
    let path = format!("/{}", path.strip_suffix(".map").unwrap_or(path));
    let name = path.rsplit('/').next().unwrap_or_default();
    let Some((stem, extension)) = name.rsplit_once('.') else {
        return false;
    };
    // People link to pages, so a page keeps its name when it changes.
    if extension.starts_with("htm") {
        return false;
    }
    let stem = (SUFFIXES.iter()).fold(stem, |stem, end| stem.strip_suffix(end).unwrap_or(stem));
    let (is_code, is_media) = (CODE.contains(&extension), MEDIA.contains(&extension));
    HASHED_FOLDERS.iter().any(|folder| path.contains(folder))
        || ends_in_hex(stem, is_code, is_media)
        || (is_code || is_media && path.contains("/assets/")) && ends_in_base64(stem)
}

/// As webpack, Hugo, Parcel and older versions of Vite write it.
fn ends_in_hex(stem: &str, is_code: bool, is_media: bool) -> bool {
    let hash = stem.rsplit(['.', '-', '_']).next().unwrap_or_default();
    let before = &stem[..stem.len() - hash.len()];
    let pairs = hash.as_bytes().windows(2);
    let turns = (pairs.filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit())).count();
    if turns == 0 || !hash.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f')) {
        return false;
    }
    match (before.chars().last(), hash.len()) {
        (Some('.'), 16..) => true,
        (Some('.'), 8..) => is_code || is_media,
        // Elsewhere a long one may be an id: a commit, a record, an avatar's e-mail address.
        (_, 16..) if is_code => true,
        (None, 20) => is_media,
        (Some('_'), 16) => is_media && before.ends_with("_hu_"),
        (Some('-'), 8) => is_code || is_media && turns >= 3,
        _ => false,
    }
}

/// As Vite and Rollup write it: `index-BxK3f9aZ`, but not `Inter-SemiBold`.
fn ends_in_base64(stem: &str) -> bool {
    let Some((_, [b'-' | b'.', hash @ ..])) =
        (stem.as_bytes()).split_last_chunk::<{ VITE_HASH_LENGTH + 1 }>()
    else {
        return false;
    };
    if !(hash.iter()).all(|b| b.is_ascii_alphanumeric() || b"-_".contains(b)) {
        return false;
    }
    let parts = hash.split(|b| b"-_".contains(b)).filter(|p| !p.is_empty());
    let mut pieces = parts
        .clone()
        .flat_map(|part| part.chunk_by(belong_together));
    let joints = pieces.clone().count() - parts.count();
    match hash.iter().any(u8::is_ascii_uppercase) {
        true => joints >= 3 || joints >= 1 && !pieces.all(could_be_written),
        false => joints >= 4,
    }
}

/// Keeps numbers, `lower`, `Capitalised` and `UPPER` in one piece.
fn belong_together(a: &u8, b: &u8) -> bool {
    a.is_ascii_digit() == b.is_ascii_digit() && !(a.is_ascii_lowercase() && b.is_ascii_uppercase())
}

/// A number, initials, a letter, or a word with initials before it or not.
fn could_be_written(piece: &[u8]) -> bool {
    let Some(first_lower) = piece.iter().position(u8::is_ascii_lowercase) else {
        return true;
    };
    let word = piece[first_lower.saturating_sub(1)..].to_ascii_lowercase();
    let mut consonants = word.split(|b| b"aeiouy".contains(b));
    let onset = consonants.next().unwrap_or_default();
    let starts_well = matches!(
        onset,
        [] | [_] | [_, b'h' | b'l' | b'r' | b'w'] | [b's', _] | [b's', _, b'l' | b'r']
    );
    match word.len() {
        1 => true,
        2 => piece.len() == 2 && SHORT_WORDS.iter().any(|short| short.as_bytes() == word),
        length => starts_well && onset.len() < length && consonants.all(|run| run.len() <= 3),
    }
}

#[cfg(test)]
mod tests {
    use super::is_in;

    #[test]
    fn bundlers_names_are_fingerprinted() {
        let hugo = format!("css/main.min.{}.css", "9f86d081884c7d65".repeat(4));
        for path in [
            "assets/index-BxK3f9aZ.js",
            "assets/index-DiwrgTda.css",
            "assets/index-DWPaZRKQ.css",
            "assets/index-B_a9x-Q1.js.map",
            "assets/logo-CHdo91hT.svg",
            "assets/index-4f9a1c2e.js",
            "assets/index.4f9a1c2e.js",
            "static/js/787.28cb0dcd.chunk.js",
            "static/media/logo.6ce24c58023cc2f8fd88fe9d219db6c6.svg",
            "main.7e2c49a622975ebd9b7e.bundle.js",
            "31d6cfe0d16ae931b73c.png",
            "_next/static/chunks/pages/_app-52924524f99094ab.js",
            "_next/static/kXbuildid/_buildManifest.js",
            "images/sunset_hu_3b1f0c9d2e4a5b67.webp",
            &hugo,
        ] {
            assert!(is_in(path), "{path}");
        }
    }

    #[test]
    fn names_that_people_choose_are_not() {
        for path in [
            "jquery-3.7.1.js",
            "jquery-3.7.1.min.js",
            "report-20240101.pdf",
            "app.20240101.js",
            "scan-1feb2024.png",
            "assets/Inter-SemiBold.woff2",
            "assets/hero-Banner01.jpg",
            "assets/trip-IMG_1234.jpg",
            "assets/card-1200x630.png",
            "assets/logo-Q1-2024a.png",
            "assets/app-UIButton.js",
            "assets/app-ToDoList.js",
            "assets/Lato-ItLight2.ttf",
            "assets/lib-polyfill.js",
            "assets/app-settings.css",
            "assets/né-éééé.js",
            "avatars/550e8400-e29b-41d4-a716-446655440000.jpg",
            "avatars/9f86d081884c7d659a2feaa0c55ad015.jpg",
            "commits/9f86d081884c7d659a2feaa0c55ad015a3bf4f1b.json",
            "post.4f9a1c2e4f9a1c2e.html",
            "sw.js",
            "LICENSE",
        ] {
            assert!(!is_in(path), "{path}");
        }
    }
}
