//! Scores, from two Envoys that report to different replicas.

use redan_harness::{Origin, until};

use super::{Pair, XFF, becomes, cli, cli_json, from, gateway, status};

const ATTACK: &str = "/?q=forbidden-word";

#[tokio::test]
async fn blocks_anywhere_add_up_to_a_score_and_a_ban_of_the_right_client() {
    let origin = Origin::saying("ok").await;
    let config = |reputation: &str| {
        let routes = [
            ("/", "waf_profile = 'main'"),
            ("/shadow", "waf_profile = 'main'\nwaf_shadow = true"),
        ];
        gateway(&origin, "trusted_proxies = 1", &routes)
            + "[waf_profile.main]\nmode = 'off'\ndeny_patterns = ['forbidden-word']\n\
               directives = ['SecRule RESPONSE_STATUS \"@eq 200\" \"id:1,phase:3,deny,chain\"',\
                             'SecRule ARGS:page \"@streq leaky\" \"\"']\n\
               [bans]\nallow = ['127.0.0.7']\n[reputation]\nproxies = ['127.0.0.9']\nupdate_secs = 1\n"
            + reputation
    };
    let Some(pair) = Pair::start(&config("half_life_secs = 100000\n")).await else {
        return;
    };
    let (nodes, [a, b]) = (pair.addresses(), &pair.replicas);
    let attack = async |times, peer, headers: &[(&str, &str)]| {
        for node in nodes.iter().cycle().take(times) {
            assert!([400, 403].contains(&from(peer, *node, ATTACK, headers).await.status));
        }
    };
    let score = async |peer, node| {
        assert_eq!(
            from(peer, node, "/", &[("x-redan-score", "99")])
                .await
                .status,
            200
        );
        origin.last().header("x-redan-score").map(str::to_owned)
    };

    // Without `ban_above`, a score only informs.
    attack(6, 2, &[]).await;
    for node in nodes {
        until("the score", async || {
            score(2, node).await.as_deref() == Some("6")
        })
        .await;
        assert_eq!(score(3, node).await, None);
    }

    pair.save(&config(
        "half_life_secs = 100000\nban_above = 7\nban_secs = 600\n",
    ));
    for replica in [a, b] {
        until("the file", async || {
            replica.process.stderr().contains("reloaded")
        })
        .await;
    }
    attack(10, 3, &[(XFF, "127.0.0.4")]).await;
    attack(10, 5, &[("sec-fetch-site", "cross-site")]).await;
    attack(10, 7, &[]).await;
    attack(10, 9, &[]).await;
    for _ in 0..10 {
        assert_ne!(from(6, nodes[0], "/?page=leaky", &[]).await.status, 200);
        assert_eq!(
            from(6, nodes[0], "/shadow?q=forbidden-word", &[])
                .await
                .status,
            200
        );
    }
    attack(8, 9, &[(XFF, "127.0.0.3, 2001:db8::1")]).await;
    attack(2, 2, &[]).await;
    for node in nodes {
        becomes(403, 2, node).await;
        until("the ban", async || {
            from(9, node, "/", &[(XFF, "2001:db8::2")]).await.status == 403
        })
        .await;
        for innocent in [3, 4, 5, 6, 7, 9] {
            assert_eq!(status(innocent, node).await, 200, "{innocent}");
        }
    }
    let bans = cli_json(b, "bans").await["bans"].take();
    let banned = Vec::from_iter(bans.as_array().unwrap().iter().map(|ban| &ban["address"]));
    assert_eq!(banned, ["127.0.0.2", "2001:db8::/64"]);
    assert_eq!(bans[0]["source"], "reputation");
    assert_eq!(
        a.metric(r#"redan_reputation_blocks_total{result="ignored"}"#)
            .await,
        20
    );

    // The ban has settled the account.
    for replica in [a, b] {
        until("no scores", async || {
            replica.metric("redan_reputation_clients").await == 0
        })
        .await;
    }
    cli(a, "unban", &["127.0.0.2"]).await;
    becomes(200, 2, nodes[0]).await;
    attack(1, 2, &[]).await;
    until("a new score", async || {
        score(2, nodes[0]).await.as_deref() == Some("1")
    })
    .await;
    pair.save(&config("half_life_secs = 1\n"));
    until("its decay", async || score(2, nodes[0]).await.is_none()).await;
}
