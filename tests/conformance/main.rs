//! The Core Rule Set's regression suite through a real Envoy. `REDAN_CRS_DIR` names a copy of the
//! CRS, with the suite in `tests/`.

use std::collections::BTreeMap;
use std::path::Path;

use redan_harness::Site;

const TESTS: usize = 3893;
const AT_LEAST: usize = 3850;

/// By test, the lines that `redan test` prints under its name.
fn failures(report: &str) -> BTreeMap<&str, &str> {
    let sections = report.split("FAIL ").skip(1);
    sections.filter_map(|text| text.split_once(' ')).collect()
}

/// By test, what the failure must say for the listed cause to be the real one.
fn listed_misses() -> BTreeMap<&'static str, &'static str> {
    let lines = include_str!("misses.txt").lines();
    let entries = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    entries.map(|line| line.split_once(' ').unwrap()).collect()
}

#[test]
fn the_suite_passes_through_envoy_except_for_the_listed_misses() {
    let Some(crs) = redan_prerequisites::path_in("REDAN_CRS_DIR") else {
        return;
    };
    let rules = [
        crs.join("crs-setup.conf.example"),
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/conformance/setup.conf"),
        crs.join("rules/*.conf"),
    ];
    let config = format!("[waf_profile.crs]\nmode = 'off'\nrules = {rules:?}\n");
    let site = Site::new(env!("CARGO_BIN_EXE_redan"), &config);
    let mut command = site.command("test");
    let output = (command.arg("--through-envoy").arg(crs.join("tests")))
        .output()
        .unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(report.ends_with(" failed\n"), "{report}{log}");

    let (failures, listed) = (failures(&report), listed_misses());
    let mut differences = Vec::new();
    for (test, text) in &failures {
        match listed.get(test) {
            Some(evidence) if text.contains(evidence.trim()) => {}
            Some(_) => differences.push(format!("{test} fails in another way {text}")),
            None => differences.push(format!("{test} fails {text}")),
        }
    }
    let passing = listed.keys().filter(|test| !failures.contains_key(*test));
    differences.extend(passing.map(|test| format!("{test} is listed but does not fail\n")));
    assert!(differences.is_empty(), "{}", differences.concat());

    let (passed, failed) = (TESTS - listed.len(), listed.len());
    let tally = format!("{passed} passed, {failed} failed");
    assert_eq!(report.lines().last(), Some(tally.as_str()), "{report}");
    assert!(passed >= AT_LEAST);
}

#[test]
fn what_envoy_rewrites_never_reaches_the_rules() {
    let shown = "%{REQUEST_LINE}, host %{REQUEST_HEADERS.host}, x %{REQUEST_HEADERS.x}";
    let rule = format!("SecAction \"id:1,phase:1,pass,log,logdata:'{shown}'\"");
    let config = format!("[waf_profile.p]\nmode = 'off'\ndirectives = [{rule:?}]\n");
    let site = Site::new(env!("CARGO_BIN_EXE_redan"), &config);
    site.write("rewrites.yaml", include_str!("rewrites.yaml"));
    // The run without Envoy models the same.
    for mode in [Some("--through-envoy"), None] {
        let mut command = site.command("test");
        let output = command.args(mode).arg(site.path("rewrites.yaml")).output();
        let report = String::from_utf8(output.unwrap().stdout).unwrap();
        assert_eq!(report, "1 passed, 0 failed\n");
    }
}

#[test]
fn what_envoy_removes_never_reaches_the_rules() {
    let rule = "SecRule REQUEST_HEADERS_NAMES referer|connection|keep-alive id:2";
    let config = format!("[waf_profile.p]\nmode = 'off'\ndirectives = [{rule:?}]\n");
    let site = Site::new(env!("CARGO_BIN_EXE_redan"), &config);
    site.write("removals.yaml", include_str!("removals.yaml"));
    let mut command = site.command("test");
    let output = command
        .arg("--through-envoy")
        .arg(site.path("removals.yaml"))
        .output();
    assert_eq!(
        String::from_utf8(output.unwrap().stdout).unwrap(),
        "1 passed, 0 failed\n"
    );
}
