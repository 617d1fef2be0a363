//! Request in, response out.

use std::ops::Range;

use redan_http::Fields;
use redan_http::fields::parse;

use super::*;

/// Each file has 100 bytes at 100, 20 of brotli at 20, and 30 of gzip at 60. A tag is a start.
fn index() -> Index {
    let variant = |bytes: Range<usize>| Variant {
        tag: bytes.start as u64,
        bytes,
    };
    let names = ["index.html", "a/index.html", "a.html", "b.html", "b/c.js"];
    let site = names.map(|name| {
        let file = File {
            content_type: name.to_owned(),
            immutable: false,
            identity: variant(100..200),
            brotli: Some(variant(20..40)),
            gzip: Some(variant(60..90)),
        };
        (name.into(), file)
    });
    let mounts = [("plain", 0, false), ("nested", 1, false), ("spa", 0, true)];
    let mount = |(route, depth, spa): (&str, _, _)| {
        (
            route.into(),
            Mount {
                site: 0,
                depth,
                spa,
            },
        )
    };
    Index {
        version: 1,
        mounts: mounts.map(mount).into(),
        sites: vec![site.into()],
    }
}

fn get<'a>(index: &'a Index, route: &str, path: &str, lines: &str) -> Response<'a> {
    let lines = format!(":method: GET\n:path: {path}\n{lines}");
    answer(index, route, Fields(&parse(&lines))).unwrap()
}

#[test]
fn a_path_finds_a_file_a_folder_or_a_page() {
    let index = index();
    for (route, path, status, file) in [
        ("plain", "/?a/b", 200, Some("index.html")),
        ("plain", "/a", 301, None),
        ("plain", "/b", 200, Some("b.html")),
        ("plain", "/b/", 404, None),
        ("plain", "/b/%63.js", 200, Some("b/c.js")),
        ("plain", "/b/c.js/", 404, None),
        ("plain", "/b%2Fc.js", 404, None),
        ("plain", "/B/c.js", 404, None),
        ("plain", "/b/c.js%00%ff%", 404, None),
        ("nested", "/x/b/c.js", 200, Some("b/c.js")),
        ("nested", "/b.html", 301, None),
        ("spa", "/v1.2/users", 200, Some("index.html")),
        ("spa", "/b/gone.js", 404, None),
        ("spa", "/.git/HEAD", 404, None),
        ("spa", "/.well-known/openid-configuration", 404, None),
    ] {
        let response = get(&index, route, path, "");
        let served = (response.header("content-type")).filter(|_| response.status == 200);
        assert_eq!((response.status, served), (status, file), "{path}");
    }
    assert!(answer(&index, "unknown", Fields(&parse(":method: GET"))).is_none());
}

#[test]
fn a_redirect_never_names_another_host() {
    let index = index();
    for (path, location) in [
        ("//b.example/a", "/b.example/a/"),
        ("/\\b.example/a?\\", "/%5Cb.example/a/?%5C"),
        ("/\t/a?q=é", "/%09/a/?q=%C3%A9"),
    ] {
        let response = get(&index, "nested", path, "");
        assert_eq!(response.header("location"), Some(location));
    }
}

#[test]
fn the_highest_weight_wins_and_then_the_smallest_variant() {
    let index = index();
    for (accepted, coding) in [
        ("gzip, BR", Some("br")),
        ("*", Some("br")),
        ("br;q=0, *", Some("gzip")),
        ("br;q=0.09, gzip;q=0.1", Some("gzip")),
        ("gzip;q=0.001", Some("gzip")),
        ("gzip;q=0.5, identity", None),
        ("*;q=0", None),
        ("", None),
    ] {
        let response = get(
            &index,
            "plain",
            "/",
            &format!("accept-encoding: {accepted}"),
        );
        assert_eq!(response.header("content-encoding"), coding, "{accepted}");
    }
}

#[test]
fn preconditions_and_ranges_apply_to_the_chosen_variant() {
    let index = index();
    for (lines, status, part) in [
        ("if-none-match: W/BROTLI", 304, None),
        ("if-none-match: PLAIN", 200, Some(20..40)),
        ("if-match: PLAIN", 412, None),
        ("range: bytes=-10", 206, Some(190..200)),
        ("range: bytes=5-\nif-range: PLAIN", 206, Some(105..200)),
        ("range: bytes=5-\nif-range: BROTLI", 200, Some(100..200)),
        (
            "range: bytes=5-\naccept-encoding: identity;q=0",
            206,
            Some(25..40),
        ),
        ("range: bytes=100-", 416, None),
    ] {
        let lines = format!("accept-encoding: br\n{lines}")
            .replace("BROTLI", "\"0000000000000014\"")
            .replace("PLAIN", "\"0000000000000064\"");
        let response = get(&index, "plain", "/", &lines);
        assert_eq!(response.header("vary"), Some("accept-encoding"));
        let stored = match response.body {
            Body::Stored(part) => Some(part),
            Body::Text(_) => None,
        };
        assert_eq!((response.status, stored), (status, part), "{lines}");
    }
}

#[test]
fn a_grpc_client_is_refused() {
    let index = index();
    let response = get(&index, "plain", "/", "content-type: application/grpc");
    assert_eq!(response.status, 415);
}

#[test]
fn only_a_whole_bundle_of_this_format_loads() {
    let load = |bytes: &[u8]| {
        let index = Index::load(bytes.len(), |part| Some(bytes.get(part)?.to_vec()));
        index.map(|index| index.mounts.len())
    };
    let mut bundle = index().finish_bundle(vec![0; 200]).unwrap();
    assert_eq!(load(&bundle), Ok(3));
    assert!((0..bundle.len()).all(|end| load(&bundle[..end]).is_err()));
    let short_of_bodies = index().finish_bundle(vec![0; 199]).unwrap();
    assert_eq!(load(&short_of_bodies), Err(BundleError::Damaged));
    assert_eq!(load(b"{\"root\": \"public\"}"), Err(BundleError::Foreign));
    bundle[4] = 2;
    assert_eq!(load(&bundle), Err(BundleError::Format(2)));
}
