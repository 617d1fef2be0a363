//! `redan init`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use redan_harness::{Origin, Process, free_address, until};
use serde_json::json;
use tempfile::TempDir;

use super::{json_of, redan_in, text};
use crate::REDAN;

const UNATTENDED: [&str; 4] = ["init", "-y", "--upstream", "app=:3000"];

fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> = entries
        .map(|e| e.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

fn written(folder: &Path) -> toml::Table {
    let checked = json_of(&redan_in(folder, &["check", "--json"], ""), 0);
    assert_eq!(checked["warnings"], json!([]));
    fs::read_to_string(folder.join("redan.toml"))
        .unwrap()
        .parse()
        .unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn what_it_writes_serves_each_application_and_logs_attacks_without_blocking() {
    let (web, api) = (Origin::saying("web").await, Origin::saying("api").await);
    let (folder, http, https) = (TempDir::new().unwrap(), free_address(), free_address());
    let folder = folder.path();
    let line = format!(
        "init -y --hostname Shop.Example.TEST --upstream web={} --upstream api={} --listen-http {http} --listen-https {https}",
        web.url(),
        api.address
    );
    let output = redan_in(folder, &Vec::from_iter(line.split(' ')), "");
    assert!(
        text(&output.stdout).contains("redan run > audit.log"),
        "{output:?}"
    );
    assert_eq!(
        names(folder),
        ["redan-dev.crt", "redan-dev.key", "redan.toml"]
    );
    let key = fs::metadata(folder.join("redan-dev.key")).unwrap();
    assert_eq!(key.permissions().mode() & 0o777, 0o600);
    let file = written(folder);
    assert!(!file.contains_key("limits"));

    let admin = format!("{file}\n[admin]\nlisten = '{}'\n", free_address());
    fs::write(folder.join("redan.toml"), admin).unwrap();
    let mut redan = Process::spawn(
        Command::new(REDAN)
            .args(["run", "--log-format", "json"])
            .current_dir(folder),
    );
    redan.logged("ready on").await;
    for (host, path, body) in [
        ("shop.example.test", "/", "web"),
        ("localhost", "/api/items", "api"),
        (
            "127.0.0.1",
            "/apiary?q=1%27+UNION+SELECT+password+FROM+users--",
            "web",
        ),
    ] {
        let mut curl = Command::new("curl");
        curl.args([
            "-sSi",
            "--noproxy",
            "*",
            "--cacert",
            "redan-dev.crt",
            "--connect-to",
        ]);
        curl.args([format!("::{https}"), format!("https://{host}{path}")]);
        let output = curl.current_dir(folder).output().unwrap();
        let reply = text(&output.stdout);
        assert!(reply.ends_with(body), "{output:?}");
        assert!(
            reply.contains("strict-transport-security: max-age=0\r"),
            "{reply}"
        );
    }
    until("the audit record", async || {
        redan.stdout().contains(r#""action":"shadow""#)
    })
    .await;

    // The same run shows that a JSON log holds Envoy's lines too, and nothing but JSON.
    redan.signal(redan_harness::Signal::TERM);
    redan.logged(r#""source":"envoy""#).await;
    for line in redan
        .stderr()
        .split_inclusive('\n')
        .filter(|line| line.ends_with('\n'))
    {
        let line: serde_json::Value = serde_json::from_str(line).expect(line);
        assert!(
            ["time", "level", "source", "message"]
                .iter()
                .all(|key| line[key].is_string())
        );
    }
}

#[test]
fn a_bad_answer_is_asked_again_and_none_reaches_the_file_as_syntax() {
    let folder = TempDir::new().unwrap();
    let answers = [
        "\u{feff}a\"]\u{1b}[2J",
        "https://shop.test",
        " Shop.Test ",
        "ftp://x",
        "8080",
        "y",
        "app=:4000",
        "a.b\"=:4000",
        "api = localhost:4000",
        "",
        "wordpres",
        "WordPress",
        "",
        "everywhere",
        ":4000",
        "",
        "y",
        "perhaps",
        "YES",
        "",
    ];
    let output = redan_in(folder.path(), &["init"], &answers.join("\r\n"));
    let asked = text(&output.stderr);
    assert!(
        output.status.success() && !asked.contains('\u{1b}'),
        "{asked}"
    );
    let counts = [
        "hostname,",
        "address [",
        "Another",
        "Where to",
        "Block attacks",
    ]
    .map(|q| asked.matches(q).count());
    assert_eq!(counts, [3, 2, 5, 3, 2], "{asked}");
    assert!(text(&output.stdout).contains("https://shop.test:8443/"));
    let file = written(folder.path());
    assert_eq!(
        file["server"]["listen_http"].as_str(),
        Some("127.0.0.1:8081")
    );
    assert_eq!(
        file["upstreams"]["api"].as_str(),
        Some("http://localhost:4000")
    );
    assert_eq!(file["route"][1]["waf_shadow"].as_bool(), Some(false));
}

#[test]
fn each_host_gets_its_own_preset() {
    let folder = TempDir::new().unwrap();
    let line = "init -y --upstream blog.test=:8000 --upstream git.test=:3000 --tls12 --waf block \
                --preset blog.test=wordpress --preset git.test=Gitea";
    let run = |line: &str| redan_in(folder.path(), &Vec::from_iter(line.split(' ')), "");
    assert!(run(line).status.success());
    let file = written(folder.path());
    assert_eq!(file["tls"]["min_version"].as_str(), Some("1.2"));
    for (host, passes) in [("git.test", true), ("blog.test", false)] {
        let explained = run(&format!(
            "explain https://{host}/a/b/issues/new -d content=<script>x()"
        ));
        let text = text(&explained.stdout);
        assert_eq!(
            text.contains("Verdict  passes") && text.contains("preset gitea"),
            passes,
            "{text}"
        );
    }
}

#[test]
fn nothing_is_written_when_the_input_ends_or_the_command_line_is_wrong() {
    let folder = TempDir::new().unwrap();
    for (line, input, code, cause) in [
        ("init", "shop.test\n:3000\n", 1, "the input ended"),
        ("init", &*"?\n".repeat(50), 1, "10 answers"),
        ("init -y", "", 2, "--upstream"),
        ("init -y --upstream :1 --upstream :2", "", 2, "named `app`"),
        ("init -y --upstream :81 --listen-http :81", "", 2, "port 81"),
        (
            "init -y --upstream :1 --hostname a:443",
            "",
            2,
            "not a DNS name",
        ),
        (
            "init -y --upstream :1 --config redan-dev.crt",
            "",
            1,
            "nothing was changed",
        ),
    ] {
        let output = redan_in(folder.path(), &Vec::from_iter(line.split(' ')), input);
        assert_eq!(output.status.code(), Some(code), "{output:?}");
        assert!(text(&output.stderr).contains(cause), "{output:?}");
        assert_eq!(names(folder.path()), [""; 0], "{line}");
    }
}

#[test]
fn a_file_is_replaced_only_with_consent() {
    let folder = TempDir::new().unwrap();
    let (folder, forced) = (folder.path(), [&UNATTENDED[..], &["--force"]].concat());
    let key = || fs::read(folder.join("redan-dev.key")).unwrap();
    fs::write(folder.join("mine"), "mine").unwrap();
    symlink("mine", folder.join("redan-dev.key")).unwrap();
    for (args, input) in [
        (&UNATTENDED[..], "y\n"),
        (&["init"], "\n"),
        (&["init"], "y\n"),
    ] {
        assert_eq!(redan_in(folder, args, input).status.code(), Some(1));
        assert_eq!(names(folder), ["mine", "redan-dev.key"]);
        assert_eq!(key(), b"mine");
    }
    for (args, input) in [(&["init"][..], "y\n\n\n\n\n\n\n\n"), (&forced, "")] {
        let before = key();
        assert!(redan_in(folder, args, input).status.success());
        assert_ne!(key(), before);
        written(folder);
    }
    assert_eq!(names(folder).len(), 4);
    assert_eq!(fs::read(folder.join("mine")).unwrap(), b"mine");
}
