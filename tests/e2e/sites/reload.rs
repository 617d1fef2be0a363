//! Builds and edits while running.

use std::cell::Cell;
use std::fs;
use std::os::unix::fs::symlink;
use std::time::Duration;

use redan_harness::{Client, Origin, Redan, Version, get, until};

use super::{PUBLIC, put};
use crate::{run, single_route, site};

fn build(redan: &Redan, folder: &str, text: &str) {
    put(redan, &format!("{folder}/index.html"), text);
    put(redan, &format!("{folder}/js/app.js"), text);
    put(redan, &format!("{folder}/same.txt"), "in every build");
}

/// Waits for a build. Whenever its page is served, so is its script.
async fn serves(client: &mut Client, text: &str) {
    until(text, async || {
        let (page, script) = (client.get("/").await, client.get("/js/app.js").await);
        assert_eq!((page.status, script.status), (200, 200));
        page.text() == text
    })
    .await;
    assert_eq!(client.get("/js/app.js").await.text(), text);
}

#[tokio::test]
async fn every_way_of_rebuilding_swaps_the_whole_site() {
    let origin = Origin::saying("origin").await;
    let mut redan = run(&single_route(&origin)).await;
    assert!(!redan.metrics().await.contains("redan_site_"));
    // One connection throughout, so a drained listener would show.
    let mut client = Client::connect(redan.http, Version::Http1).await;
    build(&redan, "public", "first");
    redan.save(PUBLIC);
    serves(&mut client, "first").await;

    // The pauses are the scenario: a build that writes in bursts.
    put(&redan, "public/index.html", "in place");
    tokio::time::sleep(Duration::from_millis(300)).await;
    put(&redan, "public/js/app.js", "in place");
    serves(&mut client, "in place").await;

    fs::remove_dir_all(redan.path("public")).unwrap();
    redan.process.logged("cannot serve public: No such").await;
    fs::create_dir(redan.path("public")).unwrap();
    redan.process.logged("it has no files to serve").await;
    put(&redan, "public/robots.txt", "copied long before the pages");
    tokio::time::sleep(Duration::from_secs(2)).await;
    serves(&mut client, "in place").await;
    build(&redan, "public", "rebuilt");
    serves(&mut client, "rebuilt").await;

    let rename = |from, to| fs::rename(redan.path(from), redan.path(to)).unwrap();
    build(&redan, "next", "renamed");
    rename("public", "old");
    rename("next", "public");
    serves(&mut client, "renamed").await;

    rename("public", "older");
    symlink("old", redan.path("public")).unwrap();
    serves(&mut client, "rebuilt").await;
    symlink("older", redan.path("link")).unwrap();
    rename("link", "public");
    serves(&mut client, "renamed").await;
    assert_eq!(redan.generation().await, 7);

    put(&redan, "public/new.txt", "the only new content");
    redan
        .process
        .logged("4 static files into 1 KiB, compressing 1 of")
        .await;
}

#[tokio::test]
async fn no_request_fails_while_routes_come_and_go() {
    let origin = Origin::saying("origin").await;
    let site = site(PUBLIC);
    put(&site, "public/index.html", "public");
    put(&site, "other/index.html", "other");
    let redan = site.run().await;
    let done = Cell::new(false);
    let edit = async {
        let renamed = PUBLIC.replace("rest", "file").replace("public", "other");
        for (config, text) in [
            (&*renamed, "other"),
            (&single_route(&origin), "origin"),
            (PUBLIC, "public"),
        ] {
            redan.reload(config).await;
            until(text, async || get(redan.http, "/").await.text() == text).await;
        }
        done.set(true);
    };
    let load = async {
        let mut client = Client::connect(redan.http, Version::Http1).await;
        while !done.get() {
            assert_eq!(client.get("/").await.status, 200);
        }
    };
    tokio::join!(edit, load);
}
