//! Rule files that change, or are wrong.

use std::fs::{self, File};
use std::io::Write;
use std::time::Duration;

use redan_harness::{Origin, Redan, Site, until};

use super::{denying, site_with, status_of};

async fn enforced(redan: &Redan, word: &str, status: u16) {
    until("the rule", async || status_of(redan, word).await == status).await;
}

#[tokio::test]
async fn saving_adding_and_removing_a_file_take_effect() {
    let origin = Origin::saying("ok").await;
    let redan = site_with(&origin, &denying("a", 401)).run().await;
    redan.write("rules/main.conf", denying("b", 402));
    enforced(&redan, "b", 402).await;
    enforced(&redan, "a", 200).await;

    redan.write("rules/words.txt", "red\r\n");
    let listed = "SecRule ARGS \"@pmFromFile words.txt\" \"id:9,phase:1,deny\"\r\n";
    redan.write("rules/added.conf", format!("\u{feff}{listed}"));
    enforced(&redan, "red", 403).await;
    redan.write("rules/words.txt", "blue\n");
    enforced(&redan, "blue", 403).await;
    fs::remove_file(redan.path("rules/added.conf")).unwrap();
    enforced(&redan, "blue", 200).await;
}

#[tokio::test]
async fn a_broken_file_keeps_the_old_rules_until_it_is_mended() {
    let origin = Origin::saying("ok").await;
    let mut redan = site_with(&origin, &denying("a", 401)).run().await;
    let broken = denying("b", 402) + &denying("c", 405).replace("@streq", "@sterq");
    redan.write("rules/new.conf", broken);
    redan.process.logged("rules/new.conf:2:").await;
    redan.process.logged("sterq").await;
    assert_eq!(status_of(&redan, "a").await, 401);
    assert_eq!(status_of(&redan, "b").await, 200);

    redan.write(
        "rules/new.conf",
        "SecRule ARGS b id:1,block,setvar:tx.score=+5\n",
    );
    redan.process.logged("no later rule acts on").await;

    // A file that is missing is watched too.
    redan.write("rules/new.conf", "\n\nInclude later.rules\n");
    redan.process.logged("rules/new.conf:3:").await;
    redan.write("rules/later.rules", denying("b", 402));
    enforced(&redan, "b", 402).await;
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs inotify")]
async fn a_half_written_file_is_not_published() {
    let origin = Origin::saying("ok").await;
    let redan = site_with(&origin, &denying("a", 401)).run().await;
    // Nobody waits for a file that no rule names.
    let mut bystander = File::create(redan.path("rules/notes.log")).unwrap();
    bystander.write_all(b"open").unwrap();

    for (name, status) in [("rules/main.conf", 402), ("rules/new.conf", 412)] {
        let before = redan.generation().await;
        let mut file = File::create(redan.path(name)).unwrap();
        file.write_all(denying("b", status).as_bytes()).unwrap();
        tokio::time::sleep(Duration::from_millis(800)).await;
        assert_eq!(redan.generation().await, before, "{name}");
        file.write_all(denying("c", status + 1).as_bytes()).unwrap();
        drop(file);
        until("a reload", async || redan.generation().await > before).await;
    }
}

fn check(site: &Site) -> (bool, String) {
    let output = site.command("check").output().unwrap();
    let text = String::from_utf8(output.stderr).unwrap();
    (output.status.success(), text)
}

#[tokio::test]
async fn check_points_at_faults_and_at_what_has_no_effect() {
    let origin = Origin::saying("ok").await;
    let site = site_with(&origin, "# ours\nSecRule ARGZ \"@rx a\" \"id:1,deny\"\n");
    let (valid, text) = check(&site);
    assert!(!valid && text.contains("rules/main.conf:2:9: "), "{text}");
    let excerpt = "    2 | SecRule ARGZ \"@rx a\" \"id:1,deny\"\n      |         ^^^^";
    assert!(text.contains(excerpt), "{text}");

    site.write("rules/main.conf", denying("a", 401) + "SecTmpDir /tmp\n");
    let (valid, text) = check(&site);
    assert!(valid && text.starts_with("warning: "), "{text}");
    assert!(text.contains("rules/main.conf:2:1: "), "{text}");

    for (target, cause) in [
        (
            "REQUEST_HEADERS:X-Original-URL",
            "never sees a client's `x-original-url`",
        ),
        ("RESPONSE_HEADERS:Server", "keep_server = true"),
    ] {
        site.write(
            "rules/main.conf",
            format!("SecRule {target} a id:7,phase:3,deny"),
        );
        let (valid, text) = check(&site);
        assert!(
            valid && text.contains("rules/main.conf:1:1: ") && text.contains(cause),
            "{text}"
        );
    }

    let config = fs::read_to_string(site.path("redan.toml")).unwrap();
    let directives = "\ndirectives = [\n'SecRuleEngine On',\n'SecRule ARGZ a id:1',\n]\nrules =";
    site.write("redan.toml", config.replace("\nrules =", directives));
    let (valid, text) = check(&site);
    assert!(!valid && text.contains("redan.toml:11:10: "), "{text}");
}
