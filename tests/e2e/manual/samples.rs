//! Sample output, against what Redan really prints.

use std::collections::BTreeSet;
use std::fs;

use redan_harness::{Origin, Site, eventually, get, request, send};
use serde_json::Value;

use super::expect_each;
use super::pages::{Block, page};
use crate::{run, single_route, site};

fn block(name: &str, language: &str, holding: &str) -> String {
    let mut blocks = page(name).blocks.into_iter();
    let found = blocks.find(|block| block.language == language && block.text.contains(holding));
    found
        .unwrap_or_else(|| panic!("{name} has no block with {holding}"))
        .text
}

/// Standard error, then standard output.
fn printed(site: &Site, args: &[impl AsRef<std::ffi::OsStr>]) -> String {
    let mut command = std::process::Command::new(crate::REDAN);
    let output = command
        .args(args)
        .current_dir(site.path(""))
        .output()
        .unwrap();
    String::from_utf8([output.stderr, output.stdout].concat()).unwrap()
}

#[test]
fn every_sample_of_output_is_what_redan_prints() {
    expect_each("text", |sample| {
        let real = match &*sample.page {
            "docs/get-started/configure.md" => misspelt_key(),
            "docs/protect/routing.md" => inherited(),
            "docs/change-rules/test.md" if sample.text.starts_with("FAIL") => failed_test(),
            "docs/change-rules/test.md" => return logged_match(sample),
            "docs/change-rules/tune.md" if sample.text.starts_with('#') => tuned(),
            "docs/change-rules/tune.md" => explained(),
            // It needs an Envoy, which the next test has.
            "docs/operate/monitoring.md" if sample.text.contains(" agent=") => return Ok(()),
            _ => return Err("no test makes this output; add one here".to_owned()),
        };
        match real == sample.text {
            true => Ok(()),
            false => Err(format!("Redan prints\n{real}")),
        }
    });
}

fn misspelt_key() -> String {
    let site = site(&format!(
        "[[route]]{}waf_profil = \"api\"\n",
        "\n".repeat(24)
    ));
    printed(&site, &["check"])
}

fn inherited() -> String {
    let routes = block("docs/protect/routing.md", "toml", "waf_profile = false");
    let site = site(&(routes + "[upstreams]\napp = ':9'\n[waf_profile.site]\n"));
    printed(&site, &["check"])
}

/// The page's first command, with the README's file.
fn explained() -> String {
    let site = site(&block("README.md", "toml", "[server]"));
    let calls = page("docs/change-rules/tune.md").blocks[0].calls("redan");
    printed(&site, &calls[0])
}

/// Two authors look for a post about SQL, behind the README's file.
fn tuned() -> String {
    let site = site(&block("README.md", "toml", "[server]"));
    let line = |client| {
        format!(
            "192.0.2.{client} - - [01/Jan/2026:00:00:00 +0000] \"GET /search?q=1+UNION+SELECT+name+FROM+users HTTP/1.1\" 200 5 \"-\" \"Mozilla/5.0\"\n"
        )
    };
    site.write("access.log", line(1) + &line(2));
    printed(&site, &["tune", "access.log"])
}

fn failed_test() -> String {
    let site = site("[waf_profile.site]\n");
    fs::create_dir(site.path("tests")).unwrap();
    site.write(
        "tests/admin.yaml",
        block("docs/change-rules/test.md", "yaml", "rule_id"),
    );
    printed(&site, &["test", "tests/"])
}

/// Only a test's pattern can see these lines, so the sample becomes one.
fn logged_match(sample: &Block) -> Result<(), String> {
    let rule = r#"SecRule REQUEST_URI "@contains a" "id:1001,phase:1,pass,log,msg:'m',logdata:'d',tag:'attack-sqli'""#;
    let site = site(&format!(
        "[waf_profile.site]\ndirectives = [{}]\n",
        toml::Value::from(rule)
    ));
    let literal = sample.text.trim().replace('[', r"\[").replace(']', r"\]");
    let pattern = format!(
        "^{}$",
        literal.replace('…', "[^\"]*").replace("FIELD", r"\S+")
    );
    let stage = serde_json::json!({"input": {"uri": "/a", "headers": {"Host": "a"}}, "output": {"log": {"match_regex": pattern}}});
    site.write("a.yaml", format!("tests: [{{stages: [{stage}]}}]"));
    let result = printed(&site, &["test", "a.yaml"]);
    if result.ends_with("1 passed, 0 failed\n") {
        Ok(())
    } else {
        Err(result)
    }
}

#[tokio::test]
async fn the_sample_records_have_the_real_fields_and_the_sample_purge_is_taken() {
    let origin = Origin::saying("").await;
    let route = single_route(&origin);
    let redan = run(&format!(
        "{route}waf_profile = 'api'\n[waf_profile.api]\n[access_log]\nformat = 'text'\n"
    ))
    .await;
    assert_eq!(
        get(redan.http, "/api/items?id=1+or+1%3D1").await.status,
        400
    );
    let line = async |part: &str| {
        let find = async || {
            let output = redan.process.stdout();
            let mut lines = output.split_inclusive('\n');
            lines
                .find(|line| line.contains(part) && line.ends_with('\n'))
                .map(str::to_owned)
        };
        eventually(part, find).await
    };

    let labels = |line: &str| {
        Vec::from_iter(
            line.split(' ')
                .map(|word| Some(word.split_once('=')?.0.to_owned())),
        )
    };
    assert_eq!(
        labels(&block("docs/operate/monitoring.md", "text", " agent=")),
        labels(&line(" agent=").await)
    );

    let [sample, real]: [Value; 2] = [
        block("docs/protect/waf.md", "json", "event"),
        line("\"event\"").await,
    ]
    .map(|text| serde_json::from_str(&text).unwrap());
    let keys = |record: &Value| BTreeSet::from_iter(record.as_object().unwrap().keys().cloned());
    assert_eq!(keys(&sample), keys(&real));
    for key in ["action", "status", "rules", "field", "matches"] {
        assert_eq!(sample[key], real[key], "{key}");
    }

    let headers = [("host", "localhost"), ("content-type", "application/json")];
    let purge = request(
        "POST",
        "/purge",
        &headers,
        block("docs/look-up/commands.md", "json", "purges"),
    );
    let reply = send(redan.admin, purge).await;
    assert!(reply.json()["acknowledged"].is_array());
}
