//! The page that a browser says a request comes from. Its query was judged when the page was
//! fetched, and now repeats in the request for each script and image.

use crate::request::{Place, Request, split_once};

/// The path and query of the page, if `Referer` is one URL as a browser would send it.
fn target(request: &Request) -> Option<(&[u8], &[u8])> {
    let mut lines = request.headers("referer");
    let url = lines.next().filter(|_| lines.next().is_none())?;
    let rest = (url.strip_prefix(b"https://")).or_else(|| url.strip_prefix(b"http://"))?;
    let (authority, target) = rest.split_at_checked(memchr::memchr(b'/', rest)?)?;
    let (path, query) = split_once(target, b'?');
    let is_sent = |byte: &u8| byte.is_ascii_graphic() && !b"\"<>#".contains(byte);
    let is_page = url.iter().all(is_sent)
        && !query.contains(&b'\'')
        && !authority.contains(&b'=')
        && !path.contains(&b'=')
        && [authority, path].into_iter().all(stays_in_place);
    is_page.then_some((authority, target))
}

/// Whether no decoding finds a step up in it.
fn stays_in_place(text: &[u8]) -> bool {
    let steps: [&[u8]; 4] = [b"..", b"%2e", b"%25", b"%c0"];
    let has = |part: &[u8]| (text.windows(part.len())).any(|own| own.eq_ignore_ascii_case(part));
    !steps.into_iter().any(has)
}

pub(crate) fn is_page(request: &Request) -> bool {
    target(request).is_some()
}

/// The request for the page, if that is one of this site, and only its parameters could be hostile.
pub(crate) fn own_page(request: &Request) -> Option<Request> {
    let (authority, target) = target(request)?;
    // Any page may log this header, and a logger may expand what is in such braces.
    let is_own = request.header("host")?.eq_ignore_ascii_case(authority)
        && memchr::memmem::find(target, b"${").is_none();
    let page = Request::from_headers([
        (&b":method"[..], &b"GET"[..]),
        (b":path", target),
        (b":authority", authority),
    ]);
    let is_harmless = page.fields().iter().all(|field| match field.place {
        Place::Path => is_words(page.value(field)),
        _ => is_words(page.name(field)),
    });
    (is_own && is_harmless).then_some(page)
}

/// Whether it lacks the characters that an injection needs.
pub(crate) fn is_words(text: &[u8]) -> bool {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.,/[]".contains(byte);
    text.iter().all(|byte| is_plain(byte) || !byte.is_ascii()) && stays_in_place(text)
}
