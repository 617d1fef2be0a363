//! What users would otherwise keep nginx or Varnish for.

use std::collections::BTreeSet;

use redan_harness::http::Response;
use redan_harness::{Origin, Raw, free_address, get, request, send, until};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream, UnixListener};

use super::{fail, succeed};
use crate::{run, single_route, site};

#[tokio::test]
async fn the_upstream_gets_repeated_slashes_unless_they_could_change_the_route() {
    let origin = Origin::saying("ok").await;
    let routes = format!(
        "{}[[route]]\npath = '/admin/users/{{*rest}}'\nrespond = ''\nrespond_status = 403\n",
        single_route(&origin)
    );
    let redan = run(&routes).await;
    for path in [
        "/sig/300x200/https://img.example.com/a.jpg",
        "/admin//other",
    ] {
        assert_eq!(get(redan.http, path).await.status, 200);
        assert_eq!(origin.last().target, path);
    }
    for path in ["//admin/users?a=//", "/admin///users?a=//"] {
        let reply = get(redan.http, path).await;
        assert_eq!(
            (reply.status, reply.header("location")),
            (308, Some("http://localhost/admin/users?a=//"))
        );
    }
    for path in [
        "//a/admin/users",
        "//admin%2Fusers",
        "//;a/admin/users",
        "/admin//users;a",
    ] {
        assert_eq!(get(redan.http, path).await.status, 308, "{path}");
    }
    assert_eq!(get(redan.http, "/admin/users//1").await.status, 403);

    let server = "[server]\nlisten_http = '$HTTP'\nworkers = 2\nmerge_slashes = true\n";
    redan.reload(&format!("{server}{routes}")).await;
    assert_eq!(get(redan.http, "//admin/users").await.status, 403);
    get(redan.http, "/a//b").await;
    assert_eq!(origin.last().target, "/a/b");
}

#[tokio::test]
async fn a_unix_socket_is_an_upstream_and_a_route_can_answer_by_itself() {
    let origin = Origin::saying("through the socket").await;
    let site = site("");
    let (socket, address) = (
        UnixListener::bind(site.path("app.sock")).unwrap(),
        origin.address,
    );
    tokio::spawn(async move {
        while let Ok((mut from, _)) = socket.accept().await {
            let mut to = TcpStream::connect(address).await.unwrap();
            tokio::spawn(async move { copy_bidirectional(&mut from, &mut to).await });
        }
    });
    site.save(&format!(
        "[upstreams]\napp = 'unix:{}'\n[[route]]\nupstream = 'app'
        [[route]]\npath = '/health'\nrespond = '{{\"full\": \"100%\"}}'
        response_headers.set.content-type = 'application/json'\n",
        site.path("app.sock").display()
    ));
    assert!(succeed(&mut site.command("doctor")).contains("app.sock takes connections"));
    let redan = site.run().await;
    assert_eq!(get(redan.http, "/").await.text(), "through the socket");
    let fixed = get(redan.http, "/health").await;
    assert_eq!(fixed.json()["full"], "100%");
    assert_eq!(fixed.header("content-type"), Some("application/json"));
}

#[tokio::test]
async fn a_sticky_client_stays_with_its_endpoint_until_that_fails() {
    let mut origins = vec![
        Origin::saying("0").await,
        Origin::saying("1").await,
        Origin::saying("2").await,
    ];
    let urls = Vec::from_iter(origins.iter().map(Origin::url));
    let redan = run(&format!(
        "[upstreams.app]\nendpoints = {urls:?}\nsticky = 'cookie'\n[[route]]\nupstream = 'app'\n"
    ))
    .await;
    let again =
        async |cookie: &str| send(redan.http, request("GET", "/", &[("cookie", cookie)], "")).await;
    let (mut chosen, mut last) = (BTreeSet::new(), Default::default());
    for _ in 0..30 {
        let first = get(redan.http, "/").await;
        let line = first.header("set-cookie").unwrap();
        assert!(
            line.contains("HttpOnly") && line.contains("SameSite=Lax"),
            "{line}"
        );
        let cookie = line.split(';').next().unwrap().to_owned();
        for _ in 0..3 {
            assert_eq!(again(&cookie).await.text(), first.text());
        }
        chosen.insert(first.text());
        last = (cookie, first.text());
    }
    assert!(chosen.len() > 1);
    origins.remove(last.1.parse().unwrap()).stop().await;
    assert_eq!(again(&last.0).await.status, 200);

    let file = std::fs::read_to_string(redan.path("redan.toml")).unwrap();
    redan.write("redan.toml", file.replace("'cookie'", "'cookie:session'"));
    until("the application's cookie is left alone", async || {
        let reply = get(redan.http, "/").await;
        reply.status == 200 && reply.header("set-cookie").is_none()
    })
    .await;
}

/// Answers each request's head with these bytes, and then echoes lines.
async fn answering(answer: &'static str) -> String {
    let listener = TcpListener::bind(free_address()).await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(async move {
                let (mut stream, mut head) = (BufReader::new(stream), String::new());
                while stream.read_line(&mut head).await? > 2 {}
                stream.write_all(answer.as_bytes()).await?;
                let mut line = String::new();
                stream.read_line(&mut line).await?;
                stream.write_all(line.as_bytes()).await
            });
        }
    });
    address
}

#[tokio::test]
async fn a_route_can_take_other_upgrades_and_early_hints_can_pass() {
    let switching =
        answering("HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: noise\r\n\r\n").await;
    let hinting = answering("HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\nHTTP/1.1 204 OK\r\nConnection: close\r\n\r\n").await;
    let continuing = Origin::saying("ok").await;
    let config = format!(
        "[server]\nlisten_http = '$HTTP'\nworkers = 1\nearly_hints = true\n[waf_profile.p]
        [upstreams]\nswitching = '{switching}'\nhinting = '{hinting}'\napp = '{}'
        [[route]]\nupstream = 'app'\nwaf_profile = 'p'
        [[route]]\npath = '/hints'\nupstream = 'hinting'
        [[route]]\npath = '/tunnel'\nupstream = 'switching'\nupgrades = ['Noise']\n",
        continuing.url()
    );
    let redan = run(&config).await;
    let open = async |line: &str, headers: &str| {
        let mut raw = Raw::connect(redan.http).await;
        raw.write(format!("{line} HTTP/1.1\r\nHost: a\r\n{headers}\r\n"))
            .await;
        raw
    };
    let upgrade = "Connection: upgrade\r\nUpgrade: noise\r\nContent-Length: 0\r\n";
    let mut tunnel = open("POST /tunnel", upgrade).await;
    assert_eq!(tunnel.head().await.status, 101);
    tunnel.write("' or 1=1--\n").await;
    assert_eq!(tunnel.read(11).await, b"' or 1=1--\n");
    let refused = open("POST /", upgrade).await.reply().await;
    assert_eq!(
        (refused.status, &*refused.text()),
        (403, "upgrade not allowed\n")
    );

    let mut hinted = open("GET /hints", "").await;
    assert_eq!(hinted.head().await.header("link"), Some("</a.css>"));
    assert_eq!(hinted.head().await.status, 204);
    for (body, status) in [("a=ordinary!", 200), ("' or 1=1-- ", 400)] {
        let mut waiting = open("POST /", "Expect: 100-continue\r\nContent-Length: 11\r\n").await;
        assert_eq!(waiting.head().await.status, 100);
        waiting.write(body).await;
        assert_eq!(waiting.reply().await.status, status);
    }

    redan.save(&config.replace("Noise", "h2c"));
    assert!(fail(&mut redan.command("check")).contains("past every route"));
}

#[tokio::test]
async fn a_cache_profile_strips_cookies_that_the_origin_does_not_need() {
    let origin = Origin::scripted(async |seen| {
        Response::new(seen.header("cookie").unwrap_or("none").to_owned().into())
    })
    .await;
    let profile = "[cache_profile.c]\ndefault_ttl_secs = 600\nstrip_cookies = ['_ga*']";
    let redan = run(&format!(
        "{}cache_profile = 'c'\n{profile}\n",
        single_route(&origin)
    ))
    .await;
    let visit = async |path, cookie| {
        send(redan.http, request("GET", path, &[("cookie", cookie)], ""))
            .await
            .text()
    };
    assert_eq!(
        [
            visit("/", "_ga=1").await,
            visit("/", "_ga=2; _ga_X=3").await
        ],
        ["none", "none"]
    );
    assert_eq!(origin.count(), 1);
    assert_eq!(
        visit("/me", "_ga=1; session=ann; a=1").await,
        "session=ann; a=1"
    );
    assert_eq!(visit("/me", "_ga=1").await, "none");
}

#[tokio::test]
async fn what_follows_a_declined_upgrade_is_no_request_to_the_upstream() {
    let origin = Origin::saying("ok").await;
    let redan = run(&format!("{}upgrades = ['noise']\n", single_route(&origin))).await;
    let mut raw = Raw::connect(redan.http).await;
    raw.write(
        "GET /first HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: noise\r\n\r\n\
         GET /second HTTP/1.1\r\nHost: a\r\n\r\n",
    )
    .await;
    assert_eq!(raw.head().await.status, 200);
    assert_eq!(origin.last().target, "/first");
    assert!(
        origin
            .last()
            .header("connection")
            .is_some_and(|own| own.starts_with("upgrade"))
    );
}
