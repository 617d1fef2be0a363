//! Purges for an Envoy that does not answer, or that is cut off from the control plane.

use redan_harness::{Envoy, Signal, free_address, get, until};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::purge::{command, purge};
use super::*;
use crate::site;

/// Carries connections from one address to another, until it is shut down.
async fn link(from: SocketAddr, to: SocketAddr) -> JoinSet<()> {
    let (listener, mut link) = (TcpListener::bind(from).await.unwrap(), JoinSet::new());
    link.spawn(async move {
        let mut connections = JoinSet::new();
        while let Ok((mut near, _)) = listener.accept().await {
            connections.spawn(async move {
                let mut far = TcpStream::connect(to).await?;
                tokio::io::copy_bidirectional(&mut near, &mut far).await
            });
        }
    });
    link
}

#[tokio::test]
async fn an_envoy_that_missed_purges_is_named_and_catches_up() {
    let origin = origin(|seen| answer(&[FRESH, ("cache-tag", &seen.target[1..])], "")).await;
    let config = profiled(&origin) + "[xds]\nlisten = '$XDS'\n";
    let (mut redan, relay) = (site(&config).serve().await, free_address());
    let mut connected = link(relay, redan.xds).await;
    let port = |address: SocketAddr| format!("\"port_value\": {}", address.port());
    let envoy = Envoy::start(
        &redan
            .bootstrap("edge")
            .replace(&port(redan.xds), &port(relay)),
    )
    .await;
    let http = redan.http;
    let misses = async || {
        let mut missed = Vec::new();
        for path in ["/url", "/prefix", "/tag", "/other"] {
            missed.extend((!is_hit(&get(http, path).await)).then_some(path));
        }
        missed
    };
    assert_eq!(misses().await.len(), 4);

    envoy.process.signal(Signal::STOP);
    let output = command(&redan, &["/url", "--timeout", "1", "--json"]).await;
    envoy.process.signal(Signal::CONT);
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("from edge"));
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        report,
        json!({"acknowledged": [], "unacknowledged": ["edge"]})
    );
    purge(&redan, &["/nothing"]).await;
    assert_eq!(misses().await, ["/url"]);

    let each_kind = [&["/url"][..], &["--prefix", "/pre"], &["--tag", "tag"]];
    let more_than_are_kept = [&["/url"][..], &["/nothing"; 1000]];
    for (purges, expected) in [(&each_kind[..], 3), (&more_than_are_kept, 4)] {
        connected.shutdown().await;
        until("the node to leave", async || {
            redan.status().await["nodes"] == json!([])
        })
        .await;
        for arguments in purges {
            purge(&redan, arguments).await;
        }
        assert_eq!(misses().await.len(), 0);
        connected = link(relay, redan.xds).await;
        redan.accepted(1).await;
        assert_eq!(
            misses().await,
            ["/url", "/prefix", "/tag", "/other"][..expected]
        );
    }

    // A new process counts its purges from 1 again.
    redan.process.signal(Signal::KILL);
    redan.process.ended().await;
    let redan = redan.site.serve().await;
    redan.accepted(1).await;
    purge(&redan, &["/other"]).await;
    assert_eq!(misses().await, ["/other"]);
}
