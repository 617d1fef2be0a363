//! From the id that a blocked user was shown to the exclusion.

use std::fs;

use redan_harness::{Envoy, Origin, Process, Redan, eventually, get, request, send, until};
use serde_json::{Value, json};

use super::{fail, succeed};
use crate::{run, single_route, site};

const INJECTION: &str = "1'%20or%201=1--";

async fn events(redan: &Redan, flags: &[&str], count: usize) -> Vec<Value> {
    eventually("the events", async || {
        let text = succeed(redan.command("events").arg("--json").args(flags));
        let records = text
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok());
        Some(Vec::from_iter(records)).filter(|all| all.len() == count)
    })
    .await
}

#[tokio::test]
async fn events_are_listed_followed_explained_and_drawn() {
    let origin = Origin::saying("ok").await;
    let rule = "[[waf_profile.p.custom_rules]]\nname = 'no-php'\nwhen = { path = '*.php' }\n\
                unless = { client = ['192.0.2.0/24'] }\naction = 'block'";
    let config = format!("{}waf_profile = 'p'\n{rule}\n", single_route(&origin));
    let redan = run(&config).await;
    let blocked = get(redan.http, &format!("/find?q={INJECTION}&token=hunter2"))
        .await
        .json();
    let id = blocked["request_id"].as_str().unwrap();
    get(redan.http, "/a.PHP/b").await;
    get(
        redan.http,
        "/login?password=hunter2%3Cscript%3Ex()&%3Cb%3E=%3Cscript%3Ey()",
    )
    .await;

    let all = events(&redan, &[], 3).await;
    assert!(!json!(all).to_string().contains("hunter2"));
    assert_eq!(
        events(&redan, &["--rule", "sql", "--since", "1h"], 1).await[0]["request_id"],
        id
    );
    assert_eq!(
        events(&redan, &["--path", "*.php*"], 1).await[0]["rules"],
        json!(["no-php"])
    );
    events(&redan, &["--client", "192.0.2.0/24"], 0).await;

    let explained = succeed(redan.command("explain").arg(id));
    assert!(
        explained.contains("field = \"query:q\"\npath = \"/find\""),
        "{explained}"
    );
    let custom = succeed(
        redan
            .command("explain")
            .arg(all[1]["request_id"].as_str().unwrap()),
    );
    assert!(custom.contains("`no-php` is a custom rule"), "{custom}");
    assert!(fail(redan.command("explain").arg("0123456789abcdef0")).contains("no recent event"));
    assert!(succeed(redan.command("top").args(["--interval", "0.1"])).contains(id));

    succeed(
        redan
            .command("events")
            .arg("--html")
            .arg(redan.path("events.html")),
    );
    let page = fs::read_to_string(redan.path("events.html")).unwrap();
    assert!(
        page.contains("<code>sql-condition</code> in <code>query:q</code>"),
        "{page}"
    );
    assert!(page.contains("[[waf_profile.p.exclusions]]") && !page.contains("<script"));

    let mut command = redan.command("events");
    command.args(["--follow", "--rule", "traversal"]);
    let follower = Process::spawn(&mut command);
    get(redan.http, "/.env").await;
    until("the new event", async || {
        follower.stdout().contains("/.env")
    })
    .await;
    assert_eq!(follower.stdout().lines().count(), 1);

    redan.save(&format!("{config}[events]\nmax_mb = 0\n"));
    until("no events", async || {
        get(redan.admin, "/events").await.status == 409
    })
    .await;
}

#[tokio::test]
async fn one_round_of_shadow_mode_on_a_remote_node_is_enough() {
    let origin = Origin::saying("ok").await;
    let route = single_route(&origin);
    let config = format!(
        "[xds]\nlisten = '$XDS'\n{route}waf_profile = 'p'\nwaf_shadow = true\n[waf_profile.p]\n"
    );
    let redan = site(&config).serve().await;
    let _envoy = Envoy::start(&redan.bootstrap("edge")).await;
    let save = async |name: &str, source: &str, kind: &str| {
        let cells = json!([{"source": source, "outputs": [{"data": {"text/html": "<script>draw()</script>"}}]}]);
        let body = json!({"type": kind, "content": {"cells": cells}}).to_string();
        let target = format!("/api/contents/{name}?from=../../{name}");
        let headers = [("content-type", "application/json")];
        send(redan.http, request("PUT", &target, &headers, body))
            .await
            .status
    };
    assert_eq!(save("a.ipynb", "!ls; whoami", "notebook").await, 200);
    events(&redan, &["--action", "shadow"], 1).await;

    succeed(redan.command("tune").arg("--write"));
    assert!(succeed(redan.command("tune").arg("--write")).contains("Added 0 exclusions"));
    let tuned = fs::read_to_string(redan.path("redan.toml")).unwrap();
    assert!(tuned.contains("this rests on one client"), "{tuned}");
    redan.write("redan.toml", tuned.replace("waf_shadow = true", ""));
    until("blocking", async || {
        get(redan.http, "/.env").await.status == 400
    })
    .await;
    assert_eq!(
        save("work/b.ipynb", "x = \"1 union select 1,2\"", "notebook").await,
        200,
        "{tuned}"
    );
    assert_eq!(save("work/b.ipynb", "1", "1' or 1=1--").await, 400);
}
