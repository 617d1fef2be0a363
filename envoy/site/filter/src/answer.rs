//! The response to one request.

use redan_http::conditional::{self, Condition, Validators};
use redan_http::fields::starts_with;
use redan_http::range::{self, Selection};
use redan_http::{Fields, coding};

use crate::lookup::{Found, INDEX_PAGE, Target};
use crate::{Body, File, Index, Response, Site, Variant};

const NOT_FOUND_PAGE: &[u8] = b"404.html";
const FOR_A_YEAR: &str = "public, max-age=31536000, immutable";
const REVALIDATE: &str = "no-cache";

/// `None` if the bundle has no site for this route.
pub fn answer<'a>(index: &'a Index, route: &str, request: Fields<'_>) -> Option<Response<'a>> {
    let mount = index.mounts.get(route)?;
    let site = index.sites.get(mount.site)?;
    if !matches!(request.first(":method"), Some(b"GET" | b"HEAD")) {
        return Some(Response::plain(405, "method not allowed\n").with("allow", "GET, HEAD"));
    }
    // Envoy would turn the reply into a gRPC error, with the whole file in a header.
    if request.has_type(&["application/grpc"]) {
        return Some(Response::plain(415, "this is not a gRPC service\n"));
    }

    let target = Target::new(request.first(":path").unwrap_or_default());
    let application = mount.spa.then(|| site.get(INDEX_PAGE)).flatten();
    Some(match (target.find(site, mount.depth), application) {
        (Found::File(file), _) => serve(file, request),
        (Found::FolderWithoutSlash, _) => {
            Response::plain(301, "moved\n").with("location", target.with_slash())
        }
        (Found::NoPage, Some(page)) => serve(page, request),
        // `/users/j.doe` is a page to a browser that navigates there. A script that is gone must
        // fail as such, and not as HTML that does not parse.
        (Found::NoAsset, Some(page)) => match wants_a_page(request) {
            true => serve(page, request),
            false => not_found(site, request),
        }
        .with("vary", "accept"),
        _ => not_found(site, request),
    })
}

fn wants_a_page(request: Fields<'_>) -> bool {
    (request.list("accept")).any(|kind| starts_with(kind, "text/html"))
}

fn serve<'a>(file: &'a File, request: Fields<'_>) -> Response<'a> {
    // A client that resumes a download counts the bytes of the file, whatever it could decode.
    let chosen = match request.has("range") && coding::weight(request, "identity") != Some(0) {
        true => Chosen::identity(file),
        false => Chosen::negotiate(file, request),
    };
    let etag = format!("\"{:016x}\"", chosen.variant.tag);
    let current = Validators {
        etag: Some(etag.as_bytes()),
        last_modified: None,
    };
    let length = chosen.variant.bytes.len();
    let response = match conditional::evaluate(request, &current) {
        Condition::Failed => return chosen.vary(Response::plain(412, "precondition failed\n")),
        Condition::NotModified => Response::new(304),
        Condition::Proceed => {
            let selection = range::select(request, &current, length);
            let content_range = selection.content_range(length);
            match selection {
                Selection::Whole => chosen.content(200, 0..length),
                Selection::Part(part) => chosen.content(206, part),
                Selection::Unsatisfiable => {
                    let refusal = Response::plain(416, "range not satisfiable\n");
                    return chosen.vary(refusal.with_any("content-range", content_range));
                }
            }
            .with_any("content-range", content_range)
            .with("accept-ranges", "bytes")
        }
    };
    let lifetime = match file.immutable {
        true => FOR_A_YEAR,
        false => REVALIDATE,
    };
    chosen.vary(response.with("etag", etag).with("cache-control", lifetime))
}

/// Preconditions and ranges apply only to what would be a 2xx (RFC 9110, 13.2.1).
fn not_found<'a>(site: &'a Site, request: Fields<'_>) -> Response<'a> {
    let Some(page) = site.get(NOT_FOUND_PAGE) else {
        return Response::plain(404, "not found\n");
    };
    let chosen = Chosen::negotiate(page, request);
    let response = chosen.content(404, 0..chosen.variant.bytes.len());
    chosen.vary(response.with("cache-control", REVALIDATE))
}

struct Chosen<'a> {
    file: &'a File,
    variant: &'a Variant,
    coding: Option<&'static str>,
}

impl<'a> Chosen<'a> {
    fn identity(file: &'a File) -> Self {
        Self {
            file,
            variant: &file.identity,
            coding: None,
        }
    }

    /// The coding with the highest weight, and among equals the smallest. A client that refuses
    /// all of them gets the file as it is.
    fn negotiate(file: &'a File, request: Fields<'_>) -> Self {
        let offers = [("br", &file.brotli), ("gzip", &file.gzip)].into_iter();
        let weighed = offers.filter_map(|(coding, variant)| {
            let variant = variant.as_ref()?;
            let weight = coding::weight(request, coding).filter(|&weight| weight > 0)?;
            Some((weight, coding, variant))
        });
        match weighed.max_by_key(|(weight, _, v)| (*weight, usize::MAX - v.bytes.len())) {
            Some((weight, coding, variant))
                if coding::weight(request, "identity") <= Some(weight) =>
            {
                Self {
                    file,
                    variant,
                    coding: Some(coding),
                }
            }
            _ => Self::identity(file),
        }
    }

    fn content(&self, status: u16, part: std::ops::Range<usize>) -> Response<'a> {
        let mut response = Response::new(status)
            .with("content-type", &self.file.content_type)
            .with_any("content-encoding", self.coding);
        let start = self.variant.bytes.start;
        response.body = Body::Stored(start + part.start..start + part.end);
        response
    }

    fn vary(&self, response: Response<'a>) -> Response<'a> {
        let varies = self.file.brotli.is_some() || self.file.gzip.is_some();
        response.with_any("vary", varies.then_some("accept-encoding"))
    }
}
