//! Roll-outs over two Envoys on two replicas.

use std::net::SocketAddr;

use redan_harness::{Body, Envoy, Origin, Redan, Site, eventually, get, request, send, until};
use serde_json::{Value, json};

use super::{Pair, cli, cli_error, gateway};
use crate::site;

fn config(origin: &Origin, word: &str, rollout: &str) -> String {
    gateway(origin, "", &[("/", "waf_profile = 'main'")])
        + &format!(
            "[waf_profile.main]\nmode = 'off'\ndeny_patterns = ['{word}', 'always']\n[rollout]\n{rollout}\n"
        )
}

async fn state(redan: &Redan) -> Value {
    get(redan.admin, "/rollout").await.json()
}

/// Waits until so many nodes run this stage.
async fn running(redan: &Redan, stage: &str, nodes: u64) {
    until(stage, async || {
        let trial = state(redan).await["trial"].take();
        trial["stage"] == stage && trial["nodes_on_trial"] == nodes
    })
    .await;
}

async fn last_event(redan: &Redan, became: &str) -> Value {
    eventually(became, async || {
        let last = state(redan).await["history"].as_array()?.last()?.clone();
        (last["became"] == became).then_some(last)
    })
    .await
}

async fn blockers(nodes: [SocketAddr; 2], word: &str) -> usize {
    let mut count = 0;
    for node in nodes {
        count += usize::from(get(node, &format!("/?q={word}")).await.status == 400);
    }
    count
}

async fn blocked_on(count: usize, nodes: [SocketAddr; 2], word: &str) {
    until(word, async || blockers(nodes, word).await == count).await;
}

#[tokio::test]
async fn a_policy_goes_through_its_stages_and_a_bad_one_never_reaches_both_nodes() {
    let origin = Origin::saying("ok").await;
    let manual = "manual = true\nmin_requests = 1000\nmax_new_blocks_percent = 100";
    let Some(pair) = Pair::start(&config(&origin, "old", manual)).await else {
        return;
    };
    let nodes = pair.addresses();
    pair.save(&config(&origin, "new", manual));
    let Pair {
        valkey,
        replicas: [a, b],
        envoys,
    } = pair;
    running(&a, "shadow", 1).await;
    // A worker takes a moment longer than the acknowledgement.
    let compared = async |redan| state(redan).await["trial"]["compared"].take();
    until("a comparison", async || {
        blockers(nodes, "new").await == 0 && compared(&a).await["requests"] != 0
    })
    .await;
    assert_eq!(
        [
            blockers(nodes, "old").await,
            blockers(nodes, "always").await
        ],
        [2, 2]
    );
    for node in nodes {
        let (sender, body) = Body::channel();
        let reply = tokio::spawn(send(
            node,
            request("POST", "/", &[("content-type", "text/plain")], body),
        ));
        for piece in ["split n", "ew word"] {
            sender.data(piece);
        }
        drop(sender);
        assert_eq!(
            (reply.await.unwrap().status, &origin.last().body[..]),
            (200, &b"split new word"[..])
        );
    }
    let logs = || String::from_iter(envoys.iter().map(|envoy| envoy.process.stderr()));
    until("the audit record", async || {
        logs()
            .lines()
            .any(|line| line.contains(r#""action":"shadow""#) && line.contains("POST"))
    })
    .await;
    until("the differences", async || {
        let seen = compared(&b).await;
        let new = seen["requests"].as_u64().unwrap().saturating_sub(2);
        new > 1 && seen == json!({"requests": new + 2, "blocked_by_both": 1, "blocked_by_old_only": 1, "blocked_by_new_only": new})
    })
    .await;

    cli(&b, "rollout", &["advance"]).await;
    blocked_on(1, nodes, "new").await;
    let (a, b) = (a.kill().await, b.kill().await);
    let (a, b) = tokio::join!(a.serve(), b.serve());
    running(&a, "share", 1).await;
    blocked_on(1, nodes, "new").await;
    assert!(
        cli(&a, "rollout", &[])
            .await
            .contains("enforced on 1 of 2 nodes")
    );
    cli(&a, "rollout", &["advance"]).await;
    blocked_on(2, nodes, "new").await;
    cli(&a, "rollout", &["finish"]).await;
    let pair = Pair {
        valkey,
        replicas: [a, b],
        envoys,
    };
    let [a, b] = &pair.replicas;

    // Everyday traffic has this word.
    pair.save(&config(
        &origin,
        "shoes",
        "shadow_secs = 0\nshare_secs = 1\nmin_requests = 20",
    ));
    until("the rollback", async || {
        assert!(blockers(nodes, "shoes").await < 2);
        a.metric("redan_rollout_rolled_back").await == 1
    })
    .await;
    let cause = last_event(b, "rolled back").await["cause"].take();
    assert!(
        cause
            .as_str()
            .unwrap()
            .contains("that the live policy lets pass"),
        "{cause}"
    );
    blocked_on(0, nodes, "shoes").await;
    assert!(cli(b, "status", &[]).await.contains("was rolled back"));

    pair.save(&config(
        &origin,
        "rare",
        "shadow_secs = 1\nshare_secs = 1\nwatch_secs = 1\nmin_requests = 5",
    ));
    until("the last stage's end", async || {
        assert_eq!(blockers(nodes, "shoes").await, 0);
        state(a).await["history"].as_array().unwrap().len() == 11
    })
    .await;
    blocked_on(2, nodes, "rare").await;

    cli(b, "rollback", &[]).await;
    blocked_on(2, nodes, "new").await;
    let history = state(b).await["history"].take();
    let events = Vec::from_iter(
        history
            .as_array()
            .unwrap()
            .iter()
            .map(|e| e["became"].as_str().unwrap()),
    );
    let expected =
        "live shadow share watch live share rolled back shadow share watch live rolled back live";
    assert_eq!(events.join(" "), expected);
    cli(
        a,
        "rollback",
        &["--to", history[0]["release"].as_str().unwrap()],
    )
    .await;
    blocked_on(2, nodes, "old").await;

    // The route keeps its WAF although the file takes it away, until that release is live.
    pair.save(&(gateway(&origin, "", &[("/", "")]) + "[rollout]\nshadow_secs = 0\n"));
    running(a, "share", 1).await;
    blocked_on(1, nodes, "old").await;
    cli(a, "rollback", &[]).await;
    blocked_on(2, nodes, "old").await;
    assert!(
        cli_error(a, "rollout", &["advance"])
            .await
            .contains("no roll-out is under way")
    );
}

/// In the WAF's place: a module that passes every request until it gets a trial's configuration,
/// which it rejects, or takes and then traps on each request.
fn faulty_module(rejects: bool) -> Vec<u8> {
    let sized = |bytes: &[u8]| [&[bytes.len() as u8], bytes].concat();
    let section = |id: u8, items: Vec<Vec<u8>>| {
        let content = [vec![items.len() as u8], items.concat()].concat();
        [
            vec![id, content.len() as u8 | 0x80, (content.len() >> 7) as u8],
            content,
        ]
        .concat()
    };
    let signature = |takes: usize, gives: usize| {
        [
            vec![0x60],
            sized(&vec![0x7f; takes]),
            sized(&vec![0x7f; gives]),
        ]
        .concat()
    };
    // Calls the import for the configuration's first 8 bytes, which the allocator puts at 1024.
    let read = [0x41, 7, 0x41, 0, 0x41, 8, 0x41, 0, 0x41, 4, 0x10, 0, 0x1a];
    // Whether the sixth is the `M` of `REDANMIX`.
    let is_trial = [0x41, 0x85, 0x08, 0x2d, 0, 0, 0x41, 0xcd, 0, 0x46];
    let (not, yes, trap_or_continue) = ([0x45], [0x41, 1], [0x04, 0x40, 0x00, 0x0b, 0x41, 0]);
    let accepts = if rejects {
        [&is_trial[..], &not].concat()
    } else {
        yes.into()
    };
    let functions = [
        ("proxy_abi_version_0_2_1", signature(0, 0), vec![]),
        ("proxy_on_context_create", signature(2, 0), vec![]),
        (
            "proxy_on_memory_allocate",
            signature(1, 1),
            vec![0x41, 0x80, 0x08],
        ),
        (
            "proxy_on_configure",
            signature(2, 1),
            [&read[..], &accepts].concat(),
        ),
        (
            "proxy_on_request_headers",
            signature(3, 1),
            [&is_trial[..], &trap_or_continue].concat(),
        ),
    ];
    let numbered = || (1..).zip(&functions);
    let exports =
        numbered().map(|(index, (name, ..))| [sized(name.as_bytes()), vec![0, index]].concat());
    [
        b"\0asm\x01\0\0\0".to_vec(),
        section(
            1,
            [signature(5, 1)]
                .into_iter()
                .chain(functions.iter().map(|f| f.1.clone()))
                .collect(),
        ),
        section(
            2,
            vec![[sized(b"env"), sized(b"proxy_get_buffer_bytes"), vec![0, 0]].concat()],
        ),
        section(3, numbered().map(|(index, _)| vec![index]).collect()),
        section(5, vec![vec![0, 1]]),
        section(
            7,
            exports
                .chain([[sized(b"memory"), vec![2, 0]].concat()])
                .collect(),
        ),
        section(
            10,
            functions
                .iter()
                .map(|(.., code)| sized(&[&[0], &code[..], &[0x0b]].concat()))
                .collect(),
        ),
    ]
    .concat()
}

fn with_module(origin: &Origin, word: &str, folder: &Site) -> String {
    let modules = format!("[xds]\nmodules = '{}'\n", folder.path("").display());
    config(origin, word, "").replace("[xds]\n", &modules)
}

#[tokio::test]
async fn a_trap_on_one_node_takes_the_policy_back_before_the_other_has_it() {
    let (origin, folder) = (Origin::saying("ok").await, site(""));
    folder.write("redan-waf.wasm", faulty_module(false));
    let Some(pair) = Pair::start(&with_module(&origin, "old", &folder)).await else {
        return;
    };
    pair.save(&with_module(&origin, "new", &folder));
    let mut failing = std::collections::BTreeSet::new();
    until("the rollback", async || {
        for node in pair.addresses() {
            failing.extend((get(node, "/").await.status != 200).then_some(node));
        }
        pair.replicas[0].metric("redan_rollout_rolled_back").await == 1
    })
    .await;
    assert_eq!(failing.len(), 1);
    let cause = last_event(&pair.replicas[1], "rolled back").await["cause"].take();
    assert!(
        cause
            .as_str()
            .unwrap()
            .starts_with("a filter trapped on node"),
        "{cause}"
    );
    until("the node", async || {
        get(*failing.first().unwrap(), "/").await.status == 200
    })
    .await;
}

#[tokio::test]
async fn a_rejection_rolls_back_and_a_restart_does_not_try_again() {
    let (origin, folder) = (Origin::saying("ok").await, site(""));
    folder.write("redan-waf.wasm", faulty_module(true));
    let plain = with_module(&origin, "old", &folder).replace("[rollout]", "");
    let redan = site(&plain).serve().await;
    let _envoy = Envoy::start(&redan.bootstrap("one")).await;
    redan.accepted(1).await;
    assert!(
        cli_error(&redan, "rollback", &[])
            .await
            .contains("has no [rollout]")
    );
    let live = redan.status().await["waf_policy_version"].take();

    // The edit that adds the table is staged already.
    redan.save(&with_module(&origin, "new", &folder));
    let cause = last_event(&redan, "rolled back").await["cause"].take();
    assert!(
        cause.as_str().unwrap().starts_with("node one rejected it"),
        "{cause}"
    );
    let redan = redan.kill().await.serve().await;
    redan.accepted(1).await;
    assert_eq!(redan.status().await["waf_policy_version"], live);
    assert_eq!(get(redan.http, "/").await.status, 200);

    cli(&redan, "rollout", &["start"]).await;
    last_event(&redan, "rolled back").await;
    assert_eq!(
        cli(&redan, "rollout", &["history"])
            .await
            .matches("rejected it")
            .count(),
        2
    );
    redan.save(&plain);
    last_event(&redan, "off").await;
}
