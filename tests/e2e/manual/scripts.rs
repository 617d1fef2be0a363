//! Shell blocks. No shell runs them, since they install, deploy and write outside any folder of ours.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use redan_harness::{Origin, Site};

use super::expect_each;
use super::pages::{page, root};
use crate::{REDAN, site};

#[test]
fn every_script_parses_and_its_make_targets_and_scripts_exist() {
    let makefile = fs::read_to_string(root().join("Makefile")).unwrap();
    let has = |target: &str| makefile.contains(&format!("\n{target}:"));
    expect_each("sh", |block| {
        let parsed = Command::new("sh")
            .args(["-n", "-c", &block.text])
            .output()
            .unwrap();
        if !parsed.status.success() {
            return Err(String::from_utf8_lossy(&parsed.stderr).into_owned());
        }
        let mut targets = block.calls("make").into_iter().flatten();
        if let Some(target) = targets.find(|word| !word.contains('=') && !has(word)) {
            return Err(format!("there is no `make {target}`"));
        }
        let words = block.text.split_whitespace();
        let mut ours =
            words.filter(|word| word.starts_with("scripts/") || word.starts_with("envoy/"));
        ours.find(|path| !root().join(path).exists())
            .map_or(Ok(()), |path| Err(format!("there is no {path}")))
    });
    for page in super::pages::pages() {
        for rest in page.prose.join(" ").split("`make ").skip(1) {
            let target = rest.split(['`', ' ']).next().unwrap();
            assert!(has(target), "{}: there is no `make {target}`", page.name);
        }
    }
}

/// The files that the manual's commands name.
fn workplace(origin: &Origin) -> Site {
    let site = site("");
    site.save_for_wasm(&format!(
        "[xds]\nlisten = '$XDS'\n[upstreams]\napp = '{}'
        [waf_profile.site]\ndirectives = ['SecRule REQUEST_URI \"@beginsWith /admin\" \"id:1001,phase:1,deny\"']
        [[route]]\npath = '/{{*rest}}'\nupstream = 'app'\nwaf_profile = 'site'\nmode = 'static_cache'",
        origin.url()
    ));
    fs::copy(site.path("redan.toml"), site.path("new.toml")).unwrap();
    let file = fs::read_to_string(site.path("redan.toml")).unwrap();
    site.write(
        "native.toml",
        file.replace("[server]", "[server]\nfilter_runtime = 'native'"),
    );
    let line = "192.0.2.1 - - [01/Jan/2026:00:00:00 +0000] \"GET /?q=shoes HTTP/1.1\" 200 5 \"-\" \"curl\"\n";
    site.write("access.log", line);
    site.write("scanners.txt", "192.0.2.1\n");
    site.write(
        "ingresses.yaml",
        "{kind: Ingress, metadata: {name: shop}, spec: {rules: [{host: shop.test}]}}",
    );
    site.write(
        "controller.yaml",
        "{kind: ConfigMap, metadata: {name: nginx}, data: {enable-modsecurity: 'true'}}",
    );
    let suite = page("docs/change-rules/test.md")
        .blocks
        .into_iter()
        .find(|block| block.language == "yaml");
    let suite = suite.unwrap().text;
    fs::create_dir(site.path("tests")).unwrap();
    site.write("tests/admin.yaml", &suite);
    site.write("one-more.yaml", &suite);
    site
}

/// Those that never end are left out, and those that would ask a port or host that is not ours.
fn can_run(args: &[String]) -> bool {
    match &*args[0] {
        "run" | "serve" | "auto" | "demo" | "top" => false,
        // `defence::rollout` has a roll-out to steer.
        "rollback" => false,
        "rollout" if args[1] == "advance" => false,
        // `applications` has the events and the rule files for these.
        "rules" | "events" => false,
        // `tests/controller` has a cluster.
        "explain" if args[1] == "--policy" => false,
        "explain" => args[1].contains('/') || args[1].starts_with('-'),
        "tune" => args.iter().skip(1).any(|arg| !arg.starts_with('-')),
        "status" | "ready" | "purge" | "ban" | "unban" | "bans" | "rollout" => {
            args.iter().any(|arg| arg == "--config")
        }
        _ => true,
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_command_that_needs_no_network_succeeds() {
    let origin = Origin::saying("").await;
    let redan = workplace(&origin).serve().await;
    let mut done = BTreeSet::new();
    expect_each("sh", |block| {
        _ = fs::remove_dir_all(redan.path("certs"));
        for args in block
            .calls("redan")
            .into_iter()
            .filter(|args| can_run(args))
        {
            if !done.insert(args.clone()) {
                continue;
            }
            let empty = tempfile::tempdir().unwrap();
            let folder = match &*args[0] {
                "init" => empty.path().to_owned(),
                _ => redan.path(""),
            };
            let inside = |arg: &String| match arg.strip_prefix("/etc/") {
                Some(rest) => folder.join(rest).into_os_string(),
                None => arg.into(),
            };
            let answers = redan.path("answers");
            fs::write(&answers, "\n".repeat(12)).unwrap();
            let mut command = Command::new(REDAN);
            command.args(args.iter().map(inside)).current_dir(&folder);
            let output = command
                .stdin(fs::File::open(answers).unwrap())
                .output()
                .unwrap();
            if !output.status.success() {
                return Err(format!("{args:?}: {output:?}"));
            }
        }
        Ok(())
    });
    assert!(done.len() >= 25, "only these were run: {done:?}");
}
