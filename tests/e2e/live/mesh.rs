//! Two groups of real Envoys, from a cold start on.

use redan_harness::{Origin, Redan, Signal, get, until};
use serde_json::Value;

use super::{
    COLD_STATUS, HEAD, Node, envoy_grpc, google_grpc, reconfigurations, replicas, write_modules,
};
use crate::site;

const ATTACK: &str = "/?q=%3Cscript%3Ealert(1)%3C/script%3E";

fn config(shop_word: &str) -> String {
    format!(
        "{HEAD}
[nodes.shop]
identities = ['*.shop.test']
[nodes.blog]
identities = ['one.blog.test']
[waf_profile.shop]
deny_patterns = ['{shop_word}']
[waf_profile.blog]
deny_patterns = ['draft']
[cache_profile.assets]
default_ttl_secs = 600
[[route]]
envoy_route = 'assets-*'
cache_profile = 'assets'
[[route]]
path = '/{{*rest}}'
nodes = ['shop']
waf_profile = 'shop'
[[route]]
metadata = {{ filter = 'team', key = 'tier', value = 'front' }}
nodes = ['blog']
waf_profile = 'blog'
"
    )
}

/// Waits until there are two nodes, each with both filters of what is being served.
async fn settled(redan: &Redan) {
    until("both nodes", async || {
        let has_all = |node: &Value| {
            let versions = [&node["waf_policy_version"], &node["cache_policy_version"]];
            node["state"] == "accepted" && versions.iter().all(|version| version.is_string())
        };
        let status = redan.status().await;
        let nodes = status["nodes"].as_array().unwrap();
        nodes.len() == 2 && nodes.iter().all(has_all)
    })
    .await;
}

async fn blocks(node: &Node, word: &str) {
    until(word, async || {
        node.status(&format!("/?q={word}")).await == 400
    })
    .await;
}

#[tokio::test]
async fn each_group_gets_its_rules_live_in_either_form() {
    let origin = Origin::saying("ok").await;
    let site = site(&config("coupon"));
    let shop = Node::start("one.shop.test", &site, &origin, "GRPC", envoy_grpc()).await;
    let blog = Node::start(
        "one.blog.test",
        &site,
        &origin,
        "DELTA_GRPC",
        google_grpc(&site),
    )
    .await;
    for node in [&shop, &blog] {
        assert_eq!(node.status("/").await, 200);
        assert_eq!(node.status(ATTACK).await, COLD_STATUS);
    }

    let mut redan = site.serve().await;
    settled(&redan).await;
    blocks(&shop, "coupon").await;
    blocks(&blog, "draft").await;
    assert_eq!(shop.status("/?q=draft").await, 200);
    assert_eq!(blog.status("/?q=coupon").await, 200);
    assert_eq!(shop.status("/assets/a?q=coupon").await, 400);

    let untouched = reconfigurations(&blog.envoy).await;
    redan.reload(&config("voucher")).await;
    blocks(&shop, "voucher").await;
    assert_eq!(shop.status("/?q=coupon").await, 200);
    assert_eq!(reconfigurations(&blog.envoy).await, untouched);

    let before = reconfigurations(&shop.envoy).await;
    let replica = replicas::of(&redan, &config("voucher"));
    redan.process.signal(Signal::KILL);
    redan.process.ended().await;
    let replica = replica.serve().await;
    settled(&replica).await;
    assert_eq!(reconfigurations(&shop.envoy).await, before);
    assert_eq!(reconfigurations(&blog.envoy).await, untouched);

    purges_reach(&replica, [&shop, &blog], &origin).await;
    a_rejection_is_withdrawn(&replica, &shop).await;
    a_node_without_a_group_keeps_what_it_has(&replica, &blog).await;
}

async fn purges_reach(redan: &Redan, nodes: [&Node; 2], origin: &Origin) {
    let fetches = async || {
        let before = origin.count();
        for node in nodes {
            get(node.address, "/assets/logo").await;
        }
        origin.count() - before
    };
    assert_eq!([fetches().await, fetches().await], [2, 0]);
    let mut purge = redan.command("purge");
    let output = purge
        .args(["--timeout", "60", "/assets/logo"])
        .output()
        .unwrap();
    assert_eq!(output.stdout, b"Purged on 2 of 2 Envoys.\n", "{output:?}");
    assert_eq!(fetches().await, 2);
}

/// Only Envoy can find out that it lacks the modules.
async fn a_rejection_is_withdrawn(redan: &Redan, shop: &Node) {
    let with_modules = |word, folder: &str| {
        let key = format!("{HEAD}modules = '{}'\n", redan.path(folder).display());
        config(word).replace(HEAD, &key)
    };
    redan.save(&with_modules("rebate", "missing"));
    until("the rejection", async || {
        redan.status().await["rejection"]["service"] == "ECDS"
    })
    .await;
    settled(redan).await;
    assert_eq!(redan.generation().await, 1);
    assert_eq!(shop.status("/?q=voucher").await, 400);
    assert_eq!(shop.status("/?q=rebate").await, 200);

    write_modules(redan);
    redan.save(&with_modules("rebate", ""));
    blocks(shop, "rebate").await;
}

async fn a_node_without_a_group_keeps_what_it_has(redan: &Redan, blog: &Node) {
    redan.save(&config("rebate").replace("one.blog", "two.blog"));
    until("the refusal", async || {
        let status = redan.status().await;
        status["refused"][0]["node"] == "one.blog.test" && status["nodes"][1].is_null()
    })
    .await;
    let line = "node one.blog.test gets nothing: no [nodes] group matches `one.blog.test`";
    let text = String::from_utf8(redan.command("status").output().unwrap().stdout).unwrap();
    assert!(text.contains(line) && text.contains("GROUP"), "{text}");
    assert!(redan.process.stderr().contains(line));
    assert_eq!(blog.status("/?q=draft").await, 400);
    assert_eq!(blog.status("/?q=rebate").await, 200);
}
