//! A challenge above a score, on two Envoys with different replicas.

use std::process::Command;

use redan_harness::http::Response;
use redan_harness::{Origin, until};
use sha2::{Digest, Sha256};

use super::{Pair, attempt, becomes, cli, from, gateway, status};
use crate::REDAN;

const BROWSER: (&str, &str) = ("accept", "text/html,application/xhtml+xml");

#[tokio::test]
async fn a_suspect_gets_in_everywhere_with_one_solution_and_shares_the_cache() {
    let cacheable = |_| async {
        Response::builder()
            .header("cache-control", "max-age=600")
            .body("page".into())
            .unwrap()
    };
    let origin = Origin::scripted(cacheable).await;
    let config = gateway(
        &origin,
        "",
        &[("/", "waf_profile = 'main'\ncache_profile = 'all'")],
    ) + "[cache_profile.all]\n[waf_profile.main]\ndeny_patterns = ['forbidden']\nchallenge_bits = 8\n\
           [[waf_profile.main.custom_rules]]\nname = 'robots'\nwhen = { query = 'robot' }\naction = 'challenge'\n\
           [reputation]\nchallenge_above = 1\nban_above = 5\nupdate_secs = 1\nhalf_life_secs = 100000\n";
    let Some(pair) = Pair::start(&config).await else {
        return;
    };
    let (nodes, [a, _]) = (pair.addresses(), &pair.replicas);
    for node in nodes {
        assert_eq!(from(2, node, "/?forbidden", &[]).await.status, 400);
    }
    for node in nodes {
        becomes(403, 2, node).await;
        assert_eq!(
            from(2, node, "/", &[("x-redan-score", "0")]).await.status,
            403
        );
        assert_eq!(status(3, node).await, 200);
    }
    // Challenges add nothing to the score, or these would lead to a ban.
    for _ in 0..10 {
        let refusal = from(2, nodes[0], "/", &[]).await;
        assert_eq!(refusal.json()["error"], "open this site in a browser first");
    }
    let page = from(2, nodes[0], "/", &[BROWSER]).await.text();
    let puzzle = page
        .split("data-puzzle=\"")
        .nth(1)
        .unwrap()
        .split('"')
        .next()
        .unwrap();
    let signature = u128::from_str_radix(&puzzle[puzzle.len() - 32..], 16)
        .unwrap()
        .to_be_bytes();
    let solves =
        |number: &u32| Sha256::digest([&signature[..], &number.to_be_bytes()].concat())[0] == 0;
    let cookie = format!("redan_pass={puzzle}.{}", (0..1 << 20).find(solves).unwrap());
    for node in nodes {
        let reply = from(2, node, "/", &[BROWSER, ("cookie", &cookie)]).await;
        assert_eq!(reply.text(), "page");
        assert!(reply.header("cache-status").unwrap().contains("; hit"));
    }
    let events = async || cli(a, "events", &["--action", "challenge"]).await;
    until("the events", async || events().await.contains("reputation")).await;
    assert_eq!(
        a.metric(r#"redan_reputation_blocks_total{result="counted"}"#)
            .await,
        1
    );
    assert!(
        cli(a, "explain", &["/?robot"])
            .await
            .contains("challenged with 403")
    );
    let attack = ["/?robot", "-d", "a=forbidden"];
    let explained = cli(a, "explain", &attack).await;
    assert!(
        explained.contains("blocked with 400") && explained.contains("field = \"form:a\""),
        "{explained}"
    );
    let mut export = Command::new(REDAN);
    export.current_dir(a.path(""));
    let refusal = attempt(export, &["export", "envoy"]).await.unwrap_err();
    assert!(refusal.contains("no export holds a key"), "{refusal}");

    // One who goes on attacking is banned all the same.
    for _ in 0..5 {
        from(2, nodes[0], "/?forbidden", &[]).await;
    }
    until("the ban", async || {
        cli(a, "bans", &[]).await.contains("127.0.0.2")
    })
    .await;
}
