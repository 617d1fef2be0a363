//! JSON, colour and exit codes, over all commands.

use redan_harness::free_address;
use serde_json::{Value, json};

use super::{json_of, redan_in, text};
use crate::site;

const POLICY: &str =
    "[upstreams]\napp = ':1'\n[waf_profile.idle]\n[[route]]\npath = '/'\nupstream = 'app'\n";

#[test]
fn results_are_one_json_document() {
    let site = site(POLICY);
    let run = |line: &str, code| {
        let args = Vec::from_iter(line.split(' ').chain(["--json"]));
        json_of(&redan_in(&site.path(""), &args, ""), code)
    };
    let checked = run("check", 0);
    assert_eq!(
        (&checked["routes"], &checked["warnings"][0]["line"]),
        (&json!(1), &json!(3))
    );

    let stage = |status| {
        format!(
            "  - stages: [{{input: {{uri: /, headers: {{Host: a}}}}, output: {{status: {status}}}}}]\n"
        )
    };
    site.write("a.yaml", format!("tests:\n{}{}", stage(200), stage(403)));
    site.write("b.yaml", "\ntests: 7");
    let tested = run("test a.yaml b.yaml", 1);
    assert_eq!([&tested["passed"], &tested["failed"]], [1, 2], "{tested}");
    assert_eq!(tested["failures"][0]["test"], "a-2");
    assert_eq!(tested["unusable_files"][0]["line"], 2);

    let made = run("certs --server a.test", 0);
    assert_eq!(made["certificates"][0]["names"], json!(["a.test"]));
    assert!(made["toml"].as_str().unwrap().starts_with("[xds]"));
    let exported = run("export modules out", 0);
    assert!(
        site.path(exported["files"][1]["path"].as_str().unwrap())
            .is_file()
    );
    let written = run("init -y --upstream :1 -c new/a.toml", 0);
    assert_eq!(written["key_path"], "new/redan-dev.key");
    assert_eq!(run("ready -c redan.toml", 1)["ready"], false);
}

#[test]
fn with_json_a_fault_is_json_too_and_still_said_on_standard_error() {
    let site = site("\n[servre]\n");
    for line in [
        "check",
        "test a.yaml",
        "explain /",
        "replay a.log",
        "tune a.log",
        "status -c redan.toml",
        "purge --all -c redan.toml",
    ] {
        let args = Vec::from_iter(line.split(' ').chain(["--json"]));
        let output = redan_in(&site.path(""), &args, "");
        let expected = json!({"file": "redan.toml", "line": 2, "column": 2, "message": "unknown key `servre`", "help": "did you mean `server`?"});
        assert_eq!(json_of(&output, 1), json!({"error": expected}), "{line}");
        assert!(
            text(&output.stderr).starts_with("error: redan.toml:2:2"),
            "{output:?}"
        );
    }
    let args = ["status", "--json", "--admin", &free_address().to_string()];
    let refused = json_of(&redan_in(&site.path(""), &args, ""), 1);
    assert!(
        refused["error"]["message"]
            .as_str()
            .unwrap()
            .starts_with("no Redan answers")
    );

    for command in ["run", "serve"] {
        let output = site
            .command(command)
            .env("REDAN_LOG_FORMAT", "JSON")
            .output()
            .unwrap();
        let line: Value = serde_json::from_slice(&output.stderr).unwrap();
        assert_eq!(
            (output.status.code(), &line["level"]),
            (Some(1), &json!("error"))
        );
        let output = site
            .command(command)
            .env("REDAN_LOG_FORMAT", "")
            .output()
            .unwrap();
        assert!(text(&output.stderr).starts_with("error: "), "{output:?}");
        assert_eq!(output.status.code(), Some(1));
    }
}

#[test]
fn colour_can_be_forced_and_no_color_wins() {
    let site = site(POLICY);
    let is_coloured = |variables: &[&str]| {
        let mut check = site.command("check");
        check
            .env_clear()
            .envs(variables.iter().map(|name| (name, "1")));
        check.output().unwrap().stderr.contains(&0x1b)
    };
    assert!(!is_coloured(&[]));
    assert!(is_coloured(&["CLICOLOR_FORCE"]));
    assert!(!is_coloured(&["CLICOLOR_FORCE", "NO_COLOR"]));
}

#[test]
fn every_command_completes_is_in_the_manual_and_exits_with_2_on_a_wrong_flag() {
    let site = site("");
    let run = |args: &[&str]| redan_in(&site.path(""), args, "");
    let (help, script) = (
        text(&run(&["--help"]).stdout),
        text(&run(&["completions", "fish"]).stdout),
    );
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = listed.map_while(|line| line.split_whitespace().next());
    let names: Vec<_> = names.filter(|name| *name != "help").collect();
    assert!(names.contains(&"doctor") && script.contains("-l log-format"));
    for name in names {
        assert!(script.contains(&format!("-a \"{name}\"")), "{name}");
        let manual = include_str!("../../../docs/look-up/commands.md");
        assert!(manual.contains(&format!("\n| `redan {name}")), "{name}");
        assert_eq!(
            run(&[name, "--no-such-flag"]).status.code(),
            Some(2),
            "{name}"
        );
    }
}
