//! Responses that may be one user's, from an origin that does not say so.

use redan_harness::get;

use super::*;
use crate::run;

const OLD: (&str, &str) = ("last-modified", "Tue, 01 Jan 2019 00:00:00 GMT");
const ANN: (&str, &str) = ("cookie", "sid=ann");

/// The path ends with the type. Below `/public/` anyone may fetch, and elsewhere only Ann.
async fn members_only() -> Origin {
    origin(|seen| {
        let mut segments = seen.target.splitn(4, '/').skip(2);
        let (audience, kind) = (segments.next().unwrap(), segments.next().unwrap());
        let is_ann = seen.header("cookie") == Some(ANN.1) || seen.header("x-member").is_some();
        match audience == "public" || is_ann {
            true => answer(&[OLD, ("content-type", kind)], "the file"),
            false => with_status(403, answer(&[], "forbidden")),
        }
    })
    .await
}

#[tokio::test]
async fn a_lifetime_is_guessed_only_for_what_anyone_could_fetch() {
    let origin = members_only().await;
    let route =
        |name, keys| format!("[[route]]\npath = '/{name}/{{*rest}}'\nupstream = 'app'\n{keys}\n");
    let edit = "cache_profile = 'p'\nresponse_headers.set.cache-control = 'public, max-age=600'";
    let config =
        profiled(&origin) + &route("static", "mode = 'static_cache'") + &route("edited", edit);
    let redan = run(&config).await;
    let visit = |path: &str, header| send(redan.http, request("GET", path, &[header], ""));
    let fetches = |path: &str| origin.seen().iter().filter(|s| s.target == path).count();

    for route in ["plain", "static", "edited"] {
        for (kind, ann) in [
            ("image/png", ANN),
            ("text/javascript", ANN),
            ("video/mp4", ("x-member", "ann")),
            ("text/csv", ANN),
        ] {
            let path = format!("/{route}/private/{kind}");
            for _ in 0..5 {
                assert_eq!(visit(&path, ann).await.text(), "the file");
            }
            assert_eq!(fetches(&path), if kind == "text/csv" { 5 } else { 6 });
            assert_eq!(get(redan.http, &path).await.status, 403, "{path}");
        }

        let path = format!("/{route}/public/text/css");
        for cookie in ["sid=ann", "sid=bob", "_ga=1", "_ga=2"] {
            assert_eq!(visit(&path, ("cookie", cookie)).await.text(), "the file");
        }
        assert_eq!(fetches(&path), 2, "{path}");
    }
}
