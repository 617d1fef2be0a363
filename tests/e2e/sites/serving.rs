//! What clients get. The cases share one Envoy.

use std::io::Read;
use std::os::unix::fs::symlink;

use redan_harness::{Client, Redan, Version, get, request, until};
use rustix::fs::{CWD, FileType, Mode, mknodat};

use super::{PUBLIC, ask, put};
use crate::site;

const OTHER_ROUTES: &str = "
[waf_profile.main]
[[route]]
path = '/docs/{*rest}'
mode = 'static'
root = 'manual'
[[route]]
path = '/{*rest}'
hosts = ['app.example']
mode = 'static'
root = 'manual'
spa = true
waf_profile = 'main'
";

fn page() -> String {
    "<p>Grüße from a page that is long enough to compress.</p>\n".repeat(50)
}

fn image() -> Vec<u8> {
    (0..3_000_000u32).map(|n| (n % 251) as u8).collect()
}

#[tokio::test]
async fn a_site_is_served_as_a_web_server_would() {
    let site = site(&format!("{PUBLIC}{OTHER_ROUTES}"));
    put(&site, "public/index.html", page());
    put(&site, "public/photo.png", image());
    for (name, content) in [
        ("public/404.html", "lost"),
        ("public/about.html", "about"),
        ("public/blog/index.html", "blog"),
        ("public/assets/index-BxK3f9aZ.js", "hashed"),
        ("public/empty.css", ""),
        ("public/día 1+%.txt", "named"),
        ("public/.well-known/security.txt", "contact"),
        ("public/.env", "secret"),
        ("public/.git/config", "secret"),
        ("public-private/key", "secret"),
        ("manual/index.html", "manual"),
        ("manual/a/b.txt", "b"),
    ] {
        put(&site, name, content);
    }
    for (target, link) in [
        ("blog", "public/news"),
        ("..", "public/blog/up"),
        ("self", "public/self"),
        (".env", "public/env"),
        ("../public-private", "public/outside"),
        ("../tls.key", "public/key"),
    ] {
        symlink(target, site.path(link)).unwrap();
    }
    if cfg!(target_os = "linux") {
        mknodat(CWD, site.path("public/pipe"), FileType::Fifo, Mode::RWXU, 0).unwrap();
    }
    let mut redan = site.run().await;
    redan.process.logged("key (a link out of the root)").await;

    paths_find_their_files(&redan).await;
    variants_are_negotiated(&redan).await;
    for version in [Version::Http1, Version::Http2] {
        framing_holds_on_one_connection(&redan, version).await;
    }
    an_application_gets_its_page_but_not_for_assets(&redan).await;

    let attack = "/?q=%3Cscript%3Ealert(1)%3C/script%3E";
    let blocked = ask(&redan, "GET", attack, &[("host", "app.example")]).await;
    assert_eq!(blocked.json()["error"], "request blocked");
    let post = ask(&redan, "POST", "/", &[]).await;
    assert_eq!(
        (post.status, post.header("allow")),
        (405, Some("GET, HEAD"))
    );
    until("metrics and the filter's confirmation", async || {
        let refused = redan.metric("redan_site_responses_total{status=\"405\"}");
        refused.await == 1 && redan.status().await["nodes"][0]["state"] == "in_sync"
    })
    .await;
}

async fn paths_find_their_files(redan: &Redan) {
    for (target, text) in [
        ("/blog/?page=2", "blog"),
        ("/news/", "blog"),
        ("/about", "about"),
        ("/d%C3%ADa%201+%25.txt", "named"),
        ("/.well-known/security.txt", "contact"),
        ("/docs/", "manual"),
        ("/DOCS/a/b.txt", "b"),
    ] {
        let reply = get(redan.http, target).await;
        assert_eq!((reply.status, &*reply.text()), (200, text), "{target}");
    }
    for target in [
        "/missing",
        "/assets/",
        "/.env",
        "/%2eenv",
        "/.git/config",
        "/env",
        "/key",
        "/outside/key",
        "/../tls.key",
        "/blog/up/about.html",
        "/pipe",
    ] {
        let reply = get(redan.http, target).await;
        assert_eq!((reply.status, &*reply.text()), (404, "lost"), "{target}");
    }
    for (target, location) in [("/blog?a=1&b=%2F", "/blog/?a=1&b=%2F"), ("/docs", "/docs/")] {
        let reply = get(redan.http, target).await;
        assert_eq!(
            (reply.status, reply.header("location")),
            (301, Some(location))
        );
    }
    let merged = get(redan.http, "//blog").await;
    assert_eq!(merged.header("location"), Some("http://localhost/blog"));
    for (target, lifetime) in [
        ("/", "no-cache"),
        (
            "/assets/index-BxK3f9aZ.js",
            "public, max-age=31536000, immutable",
        ),
        ("/assets/index-AyL4g8bY.js", "no-cache"),
    ] {
        let reply = get(redan.http, target).await;
        assert_eq!(reply.header("cache-control"), Some(lifetime), "{target}");
    }
}

async fn variants_are_negotiated(redan: &Redan) {
    let mut tags = Vec::new();
    for (accepted, coding) in [
        ("gzip, deflate, br, zstd", Some("br")),
        ("br;q=0.5, gzip", Some("gzip")),
        ("zstd", None),
    ] {
        let accept = ("accept-encoding", accepted);
        let reply = ask(redan, "GET", "/", &[accept]).await;
        assert_eq!(reply.header("content-encoding"), coding);
        assert_eq!(
            reply.header("content-type"),
            Some("text/html; charset=utf-8")
        );
        assert_eq!(reply.header("vary"), Some("accept-encoding"));
        let (body, mut text) = (&*reply.body, String::new());
        match coding {
            Some("br") => brotli::Decompressor::new(body, 4096).read_to_string(&mut text),
            Some(_) => flate2::read::GzDecoder::new(body).read_to_string(&mut text),
            None => { body }.read_to_string(&mut text),
        }
        .unwrap();
        assert_eq!(text, page());

        let tag = reply.header("etag").unwrap().to_owned();
        let again = ask(redan, "GET", "/", &[accept, ("if-none-match", &tag)]).await;
        assert_eq!((again.status, again.header("etag")), (304, Some(&*tag)));
        assert_eq!(again.header("content-length"), None);
        assert!(!tags.contains(&tag));
        tags.push(tag);
    }
    let tiny = ask(redan, "GET", "/about", &[("accept-encoding", "br, gzip")]).await;
    assert_eq!(
        (tiny.header("content-encoding"), tiny.header("vary")),
        (None, None)
    );
}

async fn framing_holds_on_one_connection(redan: &Redan, version: Version) {
    let mut client = Client::connect(redan.http, version).await;
    for (method, target, kind, length) in [
        ("HEAD", "/photo.png", "image/png", "3000000"),
        ("HEAD", "/missing", "text/html; charset=utf-8", "4"),
        ("GET", "/empty.css", "text/css; charset=utf-8", "0"),
    ] {
        let reply = client.send(request(method, target, &[], "")).await;
        assert_eq!(reply.header("content-type"), Some(kind));
        assert_eq!(reply.header("content-length"), Some(length));
        assert!(reply.body.is_empty());
    }
    let image = image();
    for (range, status, content_range, bytes) in [
        (
            "bytes=10-19",
            206,
            Some("bytes 10-19/3000000"),
            &image[10..20],
        ),
        (
            "bytes=7-",
            206,
            Some("bytes 7-2999999/3000000"),
            &image[7..],
        ),
        ("bytes=0-1,5-6", 200, None, &image[..]),
        (
            "bytes=3000000-",
            416,
            Some("bytes */3000000"),
            b"range not satisfiable\n",
        ),
    ] {
        let ranged = request("GET", "/photo.png", &[("range", range)], "");
        let reply = client.send(ranged).await;
        assert_eq!(
            (reply.status, reply.header("content-range")),
            (status, content_range)
        );
        assert_eq!(
            reply.header("content-length"),
            Some(&*bytes.len().to_string())
        );
        assert!(reply.body == bytes, "{range}");
    }
}

async fn an_application_gets_its_page_but_not_for_assets(redan: &Redan) {
    for (target, accept, status, text) in [
        ("/users/7", "*/*", 200, "manual"),
        ("/users/j.doe", "text/html,*/*;q=0.8", 200, "manual"),
        ("/assets/gone.js", "*/*", 404, "not found\n"),
        ("/a/b.txt", "text/html", 200, "b"),
    ] {
        let headers = [("host", "app.example"), ("accept", accept)];
        let reply = ask(redan, "GET", target, &headers).await;
        assert_eq!((reply.status, &*reply.text()), (status, text), "{target}");
    }
}
