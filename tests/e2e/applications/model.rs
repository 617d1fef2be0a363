//! From an access log to a score at the upstream, and to a rule that blocks by it.

use std::fs;

use redan_harness::http::Response;
use redan_harness::{Origin, Site, get, request, send, until};
use serde_json::{Value, json};

use super::{OFFLINE, fail, succeed};
use crate::{single_route, site};

/// No signature matches it.
const ODD: &str = "7)%7Cx%5E(";
const SCORE: &str = "x-redan-anomaly";
const RULE: &str = "[[waf_profile.p.custom_rules]]\nname = 'odd'\nwhen = { anomaly_above = 50 }\naction = 'block'\n";

fn log(targets: impl Iterator<Item = String>) -> String {
    let line = |target| {
        format!(
            "192.0.2.1 - - [01/Jan/2026:00:00:00 +0000] \"GET {target} HTTP/1.1\" 200 5 \"-\" \"curl\"\n"
        )
    };
    targets.map(line).collect()
}

/// With two odd requests that the rules miss, and one that they block.
fn learn(site: &Site) -> String {
    let good = (0..900).flat_map(|n| {
        [
            format!("/item?id={n}&password=s3cret{n}"),
            format!("/wiki?id=Page_({n})"),
        ]
    });
    let bad = [ODD, ODD, "1'%20or%201=1--"].map(|value| format!("/item?id={value}"));
    site.write("access.log", log(good.chain(bad)));
    let mut learn = site.command("learn");
    learn.args(["--profile", "p", "--out", "site.model", "access.log"]);
    succeed(learn.current_dir(site.path("")))
}

#[tokio::test]
async fn the_upstream_gets_a_score_that_blocks_only_by_a_rule() {
    let page = |_| async {
        Response::builder()
            .header("last-modified", "Mon, 01 Jan 2024 00:00:00 GMT")
            .body("ok".into())
            .unwrap()
    };
    let origin = Origin::scripted(page).await;
    let config = format!(
        "{}waf_profile = 'p'\ncache_profile = 'c'\n[cache_profile.c]\n[waf_profile.p]\n",
        single_route(&origin)
    );
    let site = site(&config);
    let printed = learn(&site);
    assert!(
        printed.contains("from 1,802 requests") && printed.contains("would block them: 1"),
        "{printed}"
    );
    let config = config + "model = 'site.model'\n";
    site.save(&config);
    let redan = site.run().await;

    let score = async |method, target: &str, body: &'static str| {
        let headers = [
            (SCORE, "0"),
            ("content-type", "application/x-www-form-urlencoded"),
        ];
        assert_eq!(
            send(redan.http, request(method, target, &headers, body))
                .await
                .status,
            200
        );
        origin.last().header(SCORE).unwrap().parse::<u8>().unwrap()
    };
    assert!(score("GET", "/item?id=512", "").await < 10);
    assert!(score("GET", "/wiki?id=Home_(3)", "").await < 10);
    assert!(score("GET", "/item?id=Home_(3)", "").await > 50);
    assert!(score("GET", &format!("/item?id={ODD}"), "").await > 50);
    // Nothing is known of this method, so `id` is judged as at any path.
    assert!(score("POST", &format!("/item?id={ODD}"), "a=1").await > 20);
    let band = "redan_waf_anomaly_scores_total{profile=\"p\",band=\"0\"}";
    until("the histogram", async || {
        redan.metrics().await.contains(&format!("{band} 2"))
    })
    .await;
    // The cache does not take the header for an application's own.
    let before = origin.count();
    get(redan.http, "/item?id=512").await;
    assert_eq!(origin.count(), before);

    redan.reload(&(config + RULE)).await;
    assert_eq!(get(redan.http, "/item?id=513").await.status, 200);
    assert_eq!(
        get(redan.http, &format!("/item?id={ODD}&a")).await.status,
        400
    );
    let record = redan.audit_with("odd").await;
    assert_eq!(
        (&record["field"], &record["anomaly"]["reason"]),
        (
            &json!("query:id"),
            &json!("its values seldom have lower-case letters, ( ) ^ |, a length of 4 or more")
        )
    );
    get(redan.http, &format!("/item?password={ODD}")).await;
    assert_eq!(
        redan.audit_with("query:password").await["anomaly"]["reason"],
        "***"
    );
}

#[test]
fn explain_and_replay_show_scores_and_a_damaged_model_is_refused() {
    let site = site(OFFLINE);
    learn(&site);
    let model = fs::read_to_string(site.path("site.model")).unwrap();
    site.save(&format!("{OFFLINE}model = 'site.model'\n"));
    site.write(
        "site.model",
        format!("\u{feff}{}\r\n", model.replace('\n', "\r\n")),
    );
    let text = succeed(site.command("explain").arg(format!("/item?id={ODD}")));
    assert!(
        text.contains(" of 100, for query:id: its values seldom have"),
        "{text}"
    );
    let score = |words: &[&str]| {
        let text = succeed(site.command("explain").arg("--json").args(words));
        serde_json::from_str::<Value>(&text).unwrap()["anomaly"]["score"]
            .as_u64()
            .unwrap()
    };
    for spelling in ["/item?ID", "/item?%20id[]", "/Item/?id", "/item;a?id"] {
        assert!(score(&[&format!("{spelling}={ODD}")]) > 50, "{spelling}");
    }
    let json = [
        "/item",
        "-H",
        "content-type: application/json",
        "-d",
        r#"{"id": "7)|x^("}"#,
    ];
    assert!(score(&json) > 20 && score(&["/item", "-d", &format!("id={ODD}")]) > 20);
    let replay = |flags: &[&str]| {
        succeed(
            site.command("replay")
                .arg(site.path("access.log"))
                .arg("--fail-on=never")
                .args(flags),
        )
    };
    let text = replay(&[]);
    assert!(
        text.contains("1,800  score 0 to 9") && text.contains("would match at most 1% of them"),
        "{text}"
    );
    let report: Value = serde_json::from_str(&replay(&["--json"])).unwrap();
    assert_eq!(report["anomaly"]["highest"][0]["field"], "query:id");

    // A rule that blocks by the old model keeps nothing from the new one, and equal traffic gives equal bytes.
    site.save(&format!("{OFFLINE}model = 'site.model'\n{RULE}"));
    learn(&site);
    assert_eq!(fs::read_to_string(site.path("site.model")).unwrap(), model);
    let mut over_log = site.command("learn");
    over_log.args(["--profile=p", "--out", "access.log", "access.log"]);
    assert!(fail(over_log.current_dir(site.path(""))).contains("would overwrite"));

    for (text, cause) in [
        (model[..model.len() - 78].to_owned(), "it is damaged"),
        (model.replacen('A', "B", 1), "it is damaged"),
        (model.replacen("model 1", "model 2", 1), "newer format"),
        (String::new(), "it is no model"),
    ] {
        site.write("site.model", text);
        let refusal = fail(&mut site.command("check"));
        assert!(
            refusal.contains(cause) && refusal.contains("redan.toml:"),
            "{refusal}"
        );
    }
    site.save(&format!("{OFFLINE}{RULE}"));
    assert!(fail(&mut site.command("check")).contains("this needs `model`"));
    site.save(&format!("{OFFLINE}{}", RULE.replace("when", "unless")));
    assert!(fail(&mut site.command("check")).contains("only for the `when`"));
}

#[tokio::test]
async fn a_new_model_waits_for_its_roll_out_and_the_old_one_outlasts_its_file() {
    let origin = Origin::saying("ok").await;
    let config = format!(
        "{}waf_profile = 'p'\n[rollout]\nmanual = true\n[waf_profile.p]\n",
        single_route(&origin)
    );
    let site = site(&config);
    learn(&site);
    site.save(&(config + "model = 'site.model'\n"));
    let site = site.run().await.kill().await;

    site.write(
        "access.log",
        log((0..1800).map(|n| format!("/item?id=Page_({n})"))),
    );
    let mut again = site.command("learn");
    again.args(["--profile", "p", "--out", "site.model", "access.log"]);
    succeed(again.current_dir(site.path("")));
    let redan = site.run().await;
    let is_odd = async || {
        assert_eq!(get(redan.http, "/item?id=Page_(3)").await.status, 200);
        origin.last().header(SCORE).unwrap().parse::<u8>().unwrap() > 50
    };
    until("the trial", async || {
        get(redan.admin, "/rollout").await.json()["trial"]["nodes_on_trial"] == 1
    })
    .await;
    assert!(is_odd().await);
    succeed(redan.command("rollout").arg("advance"));
    until("the new model", async || !is_odd().await).await;
}
