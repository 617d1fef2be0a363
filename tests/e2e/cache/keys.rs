//! Which requests share a response, and which part of it they get.

use redan_harness::get;

use super::*;
use crate::run;

/// Answers with what it was asked, so a shared response shows whose it was.
fn echo(seen: Seen) -> Response<Body> {
    let vary = (
        "vary",
        seen.target.strip_prefix("/vary/").unwrap_or("accept"),
    );
    answer(
        &[FRESH, vary],
        format!("{} {:?}", seen.target, seen.headers),
    )
}

#[tokio::test]
async fn the_profile_decides_who_shares_and_a_client_cannot_shape_what_others_get() {
    let origin = origin(echo).await;
    let rules = "max_variants = 3
        key = { ignore_query = ['utm_*'], sort_query = true, headers = ['x-plan'], cookies = ['lang'] }
        bypass = { cookies = ['session*'], query = ['preview'], paths = ['/admin/*'], headers = ['x-debug'] }
        [cache_profile.kept]
        key.keep_query = ['id']
        [[route]]
        path = '/kept'
        upstream = 'app'
        cache_profile = 'kept'";
    let redan = run(&(profiled(&origin) + rules)).await;
    let get =
        async |target: &str, headers: Headers<'_>| get_with(redan.http, target, headers).await;

    let none: Headers<'_> = &[];
    let cookie = |value| [("cookie", value)];
    for (first, its_headers, second, headers, shared) in [
        ("/a?x=1&utm_id=1", none, "/a?x=1&UTM_b=2", none, true),
        ("/b?x=1&y=2", none, "/b?y=2&x=1", none, true),
        ("/c?x=1&x=2", none, "/c?x=2&x=1", none, false),
        ("/d?x=1", none, "/d?x=2", none, false),
        ("/kept?id=1&a=1", none, "/kept?b=2&id=1", none, true),
        ("/kept?id=2", none, "/kept?id=3", none, false),
        ("/e", &[("x-plan", "a")], "/e", &[("x-plan", "a")], true),
        ("/f", &[("x-plan", "a")], "/f", none, false),
        ("/g", &cookie("lang=a; b=1"), "/g", &cookie("lang=a"), true),
        ("/h", &cookie("lang=a"), "/h", &cookie("lang=b"), false),
        ("/i", &cookie("session_id=1"), "/i", none, false),
        ("/j", none, "/j", &cookie("session_id=1"), false),
        ("/k?preview", none, "/k?preview", none, false),
        ("/admin/a", none, "/admin/a", none, false),
        ("/l", none, "/l", &[("x-debug", "1")], false),
        ("/m", &[("authorization", "Bearer a")], "/m", none, false),
        (
            "/n",
            &[("host", "a.test")],
            "/n",
            &[("host", "b.test")],
            false,
        ),
    ] {
        let (earlier, later) = (get(first, its_headers).await, get(second, headers).await);
        assert_eq!(is_hit(&later), shared, "{first}, then {second}");
        assert_eq!(later.body == earlier.body, shared, "{first}, then {second}");
    }

    for name in [
        "x-forwarded-host",
        "x-forwarded-proto",
        "forwarded",
        "x-original-url",
        "x-http-method-override",
        "surrogate-capability",
    ] {
        let target = format!("/{name}");
        get(&target, &[(name, "forged")]).await;
        assert!(!get(&target, &[]).await.text().contains("forged"), "{name}");
    }

    let variant = async |value: &str| get("/vary/x-skin", &[("x-skin", value)]).await;
    let [a, b, again] = [variant("a").await, variant("b").await, variant("a").await];
    assert_eq!([&a, &b, &again].map(is_hit), [false, false, true]);
    assert!(again.body == a.body && b.body != a.body);
    for value in 0..10 {
        variant(&value.to_string()).await;
    }
    let mut stored = 0;
    for value in (0..10).map(|value| value.to_string()) {
        let headers = [("x-skin", &*value), ("cache-control", "only-if-cached")];
        stored += usize::from(is_hit(&get("/vary/x-skin", &headers).await));
    }
    assert!((1..=3).contains(&stored), "{stored} variants");
}

#[tokio::test]
async fn a_part_or_a_coding_never_stands_in_for_the_whole() {
    let origin = origin(
        |seen| match (seen.header("range"), seen.header("accept-encoding")) {
            (Some(_), _) => {
                let range = ("content-range", "bytes 0-9/300000");
                with_status(206, answer(&[FRESH, ETAG, range], image()[..10].to_vec()))
            }
            // It forgets `Vary`, as origins do.
            (_, Some("gzip")) => answer(&[FRESH, ("content-encoding", "gzip")], "packed"),
            _ => answer(&[FRESH, ETAG], image()),
        },
    )
    .await;
    let redan = run(&profiled(&origin)).await;
    let part = async |range| get_with(redan.http, "/a", &[("range", range)]).await;
    let cold = part("bytes=0-9").await;
    assert_eq!((cold.status, &cold.body[..]), (206, &image()[..10]));
    let whole = get(redan.http, "/a").await;
    assert!(whole.status == 200 && whole.body == image());

    let before = origin.count();
    let warm = part("bytes=1000-1009").await;
    assert_eq!((warm.status, &warm.body[..]), (206, &image()[1000..1010]));
    assert_eq!(warm.header("content-range"), Some("bytes 1000-1009/300000"));
    assert_eq!(part("bytes=-5").await.body, image()[299_995..]);
    let past = part("bytes=300000-").await;
    assert_eq!(past.status, 416);
    assert_eq!(past.header("content-range"), Some("bytes */300000"));
    let outdated = [("range", "bytes=0-9"), ("if-range", "\"v0\"")];
    assert!(get_with(redan.http, "/a", &outdated).await.body == image());
    assert_eq!(origin.count(), before);

    for _ in 0..2 {
        let packed = get_with(redan.http, "/b", &[("accept-encoding", "gzip")]).await;
        assert!(packed.body == "packed" || packed.body == image());
        let plain = get(redan.http, "/b").await;
        assert!(plain.header("content-encoding").is_none() && plain.body == image());
    }
}
