//! Two teams behind one Gateway. The parts share a cluster, which takes seconds to start.

use base64::prelude::{BASE64_STANDARD, Engine};
use redan_harness::http::Response;
use redan_harness::{Origin, eventually, get, until};
use serde_json::{Value, json};

use crate::proxy::{ATTACK, Proxy};
use crate::world::{World, config_map, istio_gateway, listener_set, policy, route, waf};

/// As Istio names them. Each is also its path.
const RED: &str = "red.shop.0";
const BLUE: &str = "blue.shop.0";
const ROUTES: [&str; 8] = [
    RED,
    BLUE,
    "admin!",
    "admin",
    "api",
    "red.rpc.0",
    "red.shop.7",
    "unseen",
];
const ALL: &str = "1 of 1 proxies run this version";

fn baseline(spec: Value) -> Value {
    waf("infra/baseline", "Gateway/public", spec)
}

fn red(spec: Value) -> Value {
    waf("red/shop", "HTTPRoute/shop", spec)
}

fn blue(spec: Value) -> Value {
    waf("blue/shop", "HTTPRoute/shop", spec)
}

#[tokio::test(flavor = "multi_thread")]
async fn each_team_gets_its_own_rules_within_the_baseline_and_the_truth_about_them() {
    let Some(world) = World::new() else { return };
    let cacheable = |_| async {
        Response::builder()
            .header("cache-control", "max-age=600")
            .header("cache-tag", "all")
            .body("page".into())
            .unwrap()
    };
    let origin = Origin::scripted(cacheable).await;
    world.apply(&istio_gateway());
    world.apply(&[
        route(
            "HTTPRoute",
            "red/shop",
            json!({"rules": [{}, {"name": "admin"}]}),
            "Accepted",
        ),
        route("GRPCRoute", "red/rpc", json!({"rules": [{}]}), "Accepted"),
        route("HTTPRoute", "blue/shop", json!({"rules": [{}]}), "Accepted"),
    ]);
    let controller = world.start("one", &[]);
    world.set(
        &red(json!({"blockStatus": 410})),
        "NoProxies",
        "no pod is running",
    );
    let proxy = Proxy::start(&world, "proxy", &ROUTES, &origin).await;
    world.expect(&red(json!({})), "Enforced", ALL);
    assert_eq!(
        [proxy.attack(RED).await, proxy.attack(BLUE).await],
        [410, 200]
    );

    targets(&world, &proxy).await;
    invalid_edits(&world, &proxy).await;
    let metrics = get(controller.metrics, "/metrics").await.text();
    assert!(
        metrics.contains("redan_policies{kind=\"WafPolicy\",state=\"enforced\"} "),
        "{metrics}"
    );
    the_baseline(&world, &proxy).await;
    challenges(&world, &proxy).await;
    collections(&world, &proxy).await;
    rules_of_one_name(&world, &proxy).await;
    purges(&world, &proxy).await;
    roll_outs(&world, &proxy).await;
    events(&world, &proxy).await;
    assert_eq!(
        proxy.envoy.stat("listener_manager.listener_modified").await,
        Some(0)
    );
}

async fn targets(world: &World, proxy: &Proxy) {
    let status = |status: u16| json!({"blockStatus": status});
    world.apply(&[route(
        "HTTPRoute",
        "red/stranger",
        json!({"rules": [{}]}),
        "NotAllowedByListeners",
    )]);
    let mistyped = waf("red/rule", "HTTPRoute/shop/admin", status(99));
    world.set(&mistyped, "Invalid", "99");
    world.expect(&red(json!({})), "Enforced", ALL);
    assert_eq!(proxy.attack("admin").await, 410);
    let cases = [
        (
            waf("red/rule", "HTTPRoute/shop/admin", status(411)),
            "Enforced",
            ALL,
        ),
        (
            waf("red/rpc", "GRPCRoute/rpc", status(412)),
            "Enforced",
            ALL,
        ),
        (
            waf("red/younger", "HTTPRoute/shop", status(413)),
            "Conflicted",
            "the older WafPolicy red/shop has HTTPRoute red/shop",
        ),
        (
            waf("red/lost", "HTTPRoute/none", json!({})),
            "TargetNotFound",
            "there is no HTTPRoute red/none",
        ),
        (
            waf("red/no-rule", "HTTPRoute/shop/none", json!({})),
            "TargetNotFound",
            "has no rule `none`",
        ),
        (
            waf("red/stranger", "HTTPRoute/stranger", json!({})),
            "TargetNotFound",
            "no Gateway has accepted",
        ),
        (
            waf("red/theirs", "Gateway/public", json!({})),
            "TargetNotFound",
            "there is no Gateway red/public",
        ),
    ];
    world.apply(&Vec::from_iter(cases.iter().map(|case| case.0.clone())));
    for (policy, reason, text) in &cases {
        world.expect(policy, reason, text);
    }
    for (route, expected) in [
        (RED, 410),
        ("admin", 411),
        ("red.rpc.0", 412),
        ("admin!", 200),
        // Istio serves these before the controller has seen them.
        ("red.shop.7", 410),
        ("unseen", 400),
    ] {
        assert_eq!(proxy.attack(route).await, expected, "{route}");
    }
    let table = world.kubectl("get redan -n red");
    let row = table.lines().find(|row| row.contains("/younger")).unwrap();
    assert_eq!(
        Vec::from_iter(row.split_whitespace())[1..5],
        ["False", "False", "0/1", "Conflicted"]
    );
    world.kubectl("-n red delete wafpolicy rule rpc younger lost no-rule stranger theirs");

    // A pod that runs and has not connected counts.
    world.run_pod(
        "infra",
        "silent",
        &json!({"app": "public-istio", "redan.dev/proxies": "x"}),
    );
    world.expect(
        &red(json!({})),
        "Pending",
        "1 of 2 proxies run this version: silent is not connected",
    );
    world.kubectl("-n infra delete pod silent --force");
}

async fn invalid_edits(world: &World, proxy: &Proxy) {
    let rules = |text: &str| {
        config_map(
            "red/rules",
            json!({"own.conf": text, "words.txt": "\u{feff}marmot\r\n"}),
        )
    };
    let policy = red(json!({"blockStatus": 414, "configMapRefs": [{"name": "rules"}]}));
    world.set(&policy, "Invalid", "there is no ConfigMap red/rules; 1 of 1 proxies run the last good version, from generation 1");
    world.apply(&[rules(
        "SecRule ARGS \"@pmFromFile words.txt\" id:1,deny,status:415",
    )]);
    world.expect(&policy, "Enforced", ALL);
    let marmot = format!("/{RED}?q=marmot");
    assert_eq!(proxy.status(&marmot).await, 415);

    world.apply(&[rules("# Fine so far.\nSecRule ARGS \"@rx (\" id:1,deny")]);
    let stored = world.expect(&policy, "Invalid", "own.conf:2:");
    assert_eq!(stored["status"]["conditions"][0]["status"], "False");
    world.set(&blue(json!({"blockStatus": 416})), "Enforced", ALL);
    assert_eq!(
        [
            proxy.status(&marmot).await,
            proxy.attack(RED).await,
            proxy.attack(BLUE).await
        ],
        [415, 414, 416]
    );
    assert_eq!(proxy.status(&format!("/{BLUE}?q=marmot")).await, 200);

    let mut state = 1_u64;
    let mut letter = |_| {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        char::from(b'!' + (state >> 33) as u8 % 90)
    };
    world.apply(&[rules(&format!(
        "# {}",
        String::from_iter((0..400 << 10).map(&mut letter))
    ))]);
    world.expect(&policy, "TooLarge", "this namespace's policies");
}

async fn the_baseline(world: &World, proxy: &Proxy) {
    let with_leave = |keys: Value| {
        baseline(json!({"denyPatterns": ["weasel"], "blockStatus": 420, "mayLoosen": keys}))
    };
    world.set(&red(json!({})), "Enforced", ALL);
    world.set(&with_leave(json!(["exclusions"])), "Enforced", ALL);
    for route in ["admin!", "unseen", RED] {
        assert_eq!(proxy.status(&format!("/{route}?q=weasel")).await, 420);
    }
    let lenient =
        json!({"exclusions": [{"rule": "attacks", "field": "query:q"}], "denyPatterns": ["stoat"]});
    world.set(&red(lenient), "Enforced", ALL);
    assert_eq!(
        [proxy.attack(RED).await, proxy.attack(BLUE).await],
        [200, 416]
    );
    for (spec, key) in [
        (json!({"enabled": false}), "enabled"),
        (json!({"directives": "SecRuleEngine Off"}), "rules"),
    ] {
        world.set(
            &blue(spec),
            "NotPermitted",
            &format!("`{key}` would loosen WafPolicy infra/baseline"),
        );
        assert_eq!(proxy.attack(BLUE).await, 416);
    }
    world.set(
        &blue(json!({"challengeBits": 8})),
        "NotPermitted",
        "`challengeBits` would loosen",
    );
    world.set(
        &blue(json!({"mayLoosen": ["*"]})),
        "Invalid",
        "`mayLoosen` is for a Gateway's policy",
    );

    world.set(&with_leave(json!([])), "Enforced", ALL);
    world.expect(
        &red(json!({})),
        "NotPermitted",
        "1 of 1 proxies run the rest of the policy",
    );
    assert_eq!(
        [
            proxy.attack(RED).await,
            proxy.status(&format!("/{RED}?a=stoat")).await
        ],
        [420, 420]
    );
    world.kubectl("-n infra delete wafpolicy baseline");
}

async fn challenges(world: &World, proxy: &Proxy) {
    let rule = json!({"name": "robots", "when": {"path": "*"}, "action": "challenge"});
    let stored = || world.get("-n infra configmaps")["items"].take();
    let before = stored();
    world.set(
        &red(json!({"customRules": [rule], "challengeBits": 8})),
        "Enforced",
        ALL,
    );
    assert_eq!(proxy.status(&format!("/{RED}")).await, 403);
    let after = world.wait_for("-n infra configmaps", |now| now["items"] != before);
    let files = after["items"].as_array().unwrap().iter();
    let file = files
        .filter_map(|own| own["binaryData"]["waf.pb"].as_str())
        .next_back();
    let file = BASE64_STANDARD.decode(file.unwrap()).unwrap();
    assert!(!String::from_utf8_lossy(&file).contains("REDANKEY"));
}

async fn collections(world: &World, proxy: &Proxy) {
    let counting = json!({"directives": [
        "SecAction id:1,phase:1,nolog,initcol:global=all,setvar:global.seen=+1",
        "SecRule GLOBAL:seen \"@gt 2\" id:2,phase:1,deny,status:429",
    ]});
    for policy in [red(counting.clone()), blue(counting)] {
        world.set(&policy, "Enforced", ALL);
    }
    for route in [RED, BLUE] {
        for expected in [200, 200, 429] {
            assert_eq!(
                proxy.status(&format!("/{route}")).await,
                expected,
                "{route}"
            );
        }
    }
    world.kubectl("delete wafpolicies --all -A");
}

async fn rules_of_one_name(world: &World, proxy: &Proxy) {
    let api = |team: &str, host: &str| {
        route(
            "HTTPRoute",
            &format!("{team}/api"),
            json!({"hostnames": [host], "rules": [{"name": "api"}]}),
            "Accepted",
        )
    };
    world.apply(&[api("red", "red.test")]);
    let policy = waf(
        "red/api",
        "HTTPRoute/api",
        json!({"mode": "off", "denyPatterns": ["vole"], "blockStatus": 421}),
    );
    world.set(&policy, "Enforced", ALL);
    let status = async |host, query: &str| proxy.get(host, &format!("/api{query}")).await.status;
    assert_eq!(status("unknown.test", "?vole").await, 200);
    world.apply(&[api("blue", "blue.test")]);
    assert_eq!(
        [
            status("red.test", "?vole").await,
            status("blue.test", "?vole").await
        ],
        [421, 200]
    );
    let mut of_set = api("blue", "*.test");
    let parent = json!({"kind": "ListenerSet", "name": "own"});
    of_set["spec"]["parentRefs"] = json!([parent]);
    of_set["status"]["parents"][0]["parentRef"] = parent;
    world.apply(&[listener_set("blue/own", "public", 80), of_set]);
    world.expect(
        &policy,
        "Conflicted",
        "Istio calls a rule of HTTPRoute blue/api `api` too",
    );
    until("the stand-in", async || {
        status("red.test", ATTACK).await == 400
    })
    .await;
    assert_eq!(status("red.test", "?vole").await, 200);
}

async fn purges(world: &World, proxy: &Proxy) {
    let cache = |team: &str, spec| {
        policy(
            "CachePolicy",
            &format!("{team}/shop"),
            "HTTPRoute/shop",
            spec,
        )
    };
    world.apply(&[cache("red", json!({}))]);
    world.set(&cache("blue", json!({})), "Enforced", ALL);
    let hits = async || {
        let is_hit = async |route| {
            let reply = proxy.get("shop.test", &format!("/{route}")).await;
            reply
                .header("cache-status")
                .is_some_and(|status| status.contains("; hit"))
        };
        [is_hit(RED).await, is_hit(BLUE).await]
    };
    until("both hits", async || hits().await == [true, true]).await;
    let urls = [RED, BLUE].map(|route| format!("http://shop.test/{route}"));
    for purge in [
        json!({"all": true}),
        json!({"tags": ["all"]}),
        json!({"urls": urls}),
        json!({"id": "again", "urls": urls}),
    ] {
        world.set(&cache("red", json!({"purge": purge})), "Enforced", ALL);
        assert_eq!(hits().await, [false, true], "{purge}");
        until("both hits", async || hits().await == [true, true]).await;
    }
    // A release that replaces the route asks for a purge too.
    world.kubectl("-n blue delete httproute shop");
    world.set(
        &cache("blue", json!({"purge": {"all": true}})),
        "TargetNotFound",
        "",
    );
    world.apply(&[route(
        "HTTPRoute",
        "blue/shop",
        json!({"rules": [{}]}),
        "Accepted",
    )]);
    world.expect(&cache("blue", json!({})), "Enforced", ALL);
    assert_eq!(hits().await, [true, false]);
    let of_gateway = policy(
        "CachePolicy",
        "infra/all",
        "Gateway/public",
        json!({"enabled": false, "purge": {"prefixes": ["/"]}}),
    );
    world.set(&of_gateway, "Enforced", ALL);
    assert_eq!(hits().await, [false, false]);
    world.kubectl("delete cachepolicies --all -A");
}

async fn roll_outs(world: &World, proxy: &Proxy) {
    let rollout = json!({"shadowSecs": 1, "shareSecs": 1, "watchSecs": 1, "minRequests": 6});
    let denying =
        |word: &str| red(json!({"denyPatterns": [word], "blockStatus": 422, "rollout": rollout}));
    let with = async |word: &str| proxy.status(&format!("/{RED}?q={word}")).await;
    world.set(&denying("first"), "Enforced", ALL);

    world.set(&denying("popular"), "RolloutShadow", "more requests");
    // Another team's edit does not wait, and its requests do not count.
    world.set(&blue(json!({"blockStatus": 423})), "Enforced", ALL);
    for _ in 0..6 {
        assert_eq!(
            [proxy.attack(BLUE).await, with("popular").await],
            [423, 200]
        );
    }
    world.expect(
        &denying(""),
        "RolledBack",
        "requests that the live policy lets pass",
    );
    assert_eq!([with("first").await, with("popular").await], [422, 200]);

    world.set(&denying("rare"), "RolloutShadow", "more requests");
    for (stage, expected) in [("RolloutShadow", 200), ("RolloutShare", 422)] {
        world.expect(&denying(""), stage, "more requests");
        assert_eq!(with("rare").await, expected);
        for _ in 0..5 {
            assert_eq!(with("usual").await, 200);
        }
    }
    world.expect(&denying(""), "Enforced", ALL);
    assert_eq!([with("first").await, with("rare").await], [200, 422]);
}

async fn events(world: &World, proxy: &Proxy) {
    let reply = proxy.get("shop.test", &format!("/{BLUE}{ATTACK}")).await;
    let (id, admin) = (
        reply.header("x-request-id").unwrap(),
        world.admin.to_string(),
    );
    let redan = |arguments: &[&str]| world.redan(&[arguments, &["--admin", &admin]].concat());
    eventually("the event", async || {
        redan(&["events", "--profile", "blue/*"]).find(id)
    })
    .await;
    for subject in [
        &["explain", id][..],
        &["explain", "--policy", "blue/shop", &format!("/{ATTACK}")],
    ] {
        let text = redan(subject);
        assert!(
            text.contains("423") && text.contains("WafPolicy blue/shop\n- rule: "),
            "{text}"
        );
    }
    redan(&["events", "--html", "events.html"]);
    let page = std::fs::read_to_string(world.mounts.path().join("events.html")).unwrap();
    assert!(page.contains("WafPolicy blue/shop"));
    assert!(redan(&["status"]).contains("proxy.infra"));
}
