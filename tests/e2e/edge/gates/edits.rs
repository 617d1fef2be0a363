//! One edit that moves an upstream and changes who may reach it.

use std::cell::Cell;

use redan_harness::{Client, Origin, Version, request};

use crate::run;

#[tokio::test]
async fn private_content_is_never_behind_the_old_gates() {
    let (public, private) = (
        Origin::saying("public").await,
        Origin::saying("private").await,
    );
    let config = |origin: &Origin, gate: &str| {
        let url = origin.url();
        format!(
            "[server]\nlisten_http = '$HTTP'\nworkers = 1
            [upstreams]\nlone = '{url}'\npool.endpoints = ['{url}']
            [[route]]\npath = '/{{*rest}}'\nupstream = 'lone'\n{gate}
            [[route]]\npath = '/pool'\nupstream = 'pool'\n{gate}"
        )
    };
    let open = config(&public, "");
    let redan = run(&open).await;
    let is_done = Cell::new(false);
    let edits = async {
        for gate in ["allow = ['192.0.2.1']", "deny = ['127.0.0.1']"] {
            redan.reload(&config(&public, "deny = ['192.0.2.1']")).await;
            redan.reload(&config(&private, gate)).await;
            redan.reload(&open).await;
            redan.reload(&config(&private, gate)).await;
        }
        // The pool keeps a gated route, and loses the open one.
        let admin = "\n[[route]]\npath = '/admin'\nupstream = 'pool'\nallow = ['192.0.2.1']";
        let moved = open.replace("upstream = 'pool'", "upstream = 'lone'");
        let moved = moved.replace(
            &format!("['{}']", public.url()),
            &format!("['{}']", private.url()),
        );
        redan.reload(&(open.clone() + admin)).await;
        redan.reload(&(moved + admin)).await;
        is_done.set(true);
    };
    let stranger = async |path| {
        let mut client = Client::connect(redan.http, Version::Http1).await;
        let mut statuses = Vec::new();
        while !is_done.get() && statuses.len() < 1_000_000 {
            statuses.push(client.send(request("GET", path, &[], "")).await.status);
        }
        statuses.sort_unstable();
        statuses.dedup();
        assert_eq!(private.count(), 0);
        assert_eq!(statuses, [200, 403], "{path}");
    };
    tokio::join!(edits, stranger("/"), stranger("/pool"));
    assert!(
        redan
            .metric("redan_upstream_requests_total{upstream=\"pool\"}")
            .await
            > 0
    );
}
