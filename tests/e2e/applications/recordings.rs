//! Presets and `tune` on what a browser sent to WordPress and Gitea, which `REDAN_TRAFFIC_DIR` has.

use std::fs;

use redan_prerequisites::path_in;

use super::crs::{install, redan};
use super::{OFFLINE, fail, succeed};
use crate::site;

const SQL: &str = "1'%20or%201=1--";

#[test]
fn a_preset_passes_its_applications_traffic_under_both_kinds_of_rules() {
    let Some((traffic, crs)) = path_in("REDAN_TRAFFIC_DIR").zip(path_in("REDAN_CRS_DIR")) else {
        return;
    };
    let site = site(OFFLINE);
    succeed(&mut install(&site, crs));
    for (name, rules) in ["wordpress", "gitea"]
        .into_iter()
        .flat_map(|n| [(n, ""), (n, "crs = '4'")])
    {
        let recording = traffic.join(format!("{name}.har"));
        site.save(&format!("{OFFLINE}{rules}"));
        fail(redan(&site, "replay").arg(&recording));
        site.save(&format!("{OFFLINE}{rules}\npresets = ['{name}']"));
        succeed(redan(&site, "replay").arg(&recording));
        for search in [format!("/?s={SQL}"), format!("/ann/shop/issues?q={SQL}")] {
            let text = succeed(redan(&site, "explain").arg(search));
            assert!(
                text.contains(&format!("Presets  {name}")) && text.contains("blocked with"),
                "{text}"
            );
        }
    }
    let text = succeed(redan(&site, "explain").args([
        "/a/b/issues/new",
        "-F",
        "content=1 union select 1,2",
    ]));
    assert!(
        text.contains("sql-union in form:content, by preset gitea"),
        "{text}"
    );
}

#[test]
fn what_tune_writes_holds_for_another_repository_and_keeps_the_file_as_it_was() {
    let Some(traffic) = path_in("REDAN_TRAFFIC_DIR") else {
        return;
    };
    let (site, recording) = (site(OFFLINE), traffic.join("gitea.har"));
    let text = site.expand(&format!("# Ours.\n{OFFLINE}mode = 'balanced' # For now.\n"));
    let original = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let passes = |path: &str, field: &str| {
        let part = format!("{field}=x; cat /etc/passwd");
        succeed(redan(&site, "explain").args([path, "--form-string", &part]))
            .contains("Verdict  passes")
    };
    for (scope, carries_over) in [("exact", false), ("field", true)] {
        site.write("redan.toml", &original);
        succeed(
            redan(&site, "tune")
                .args(["--write", "--scope", scope])
                .arg(&recording),
        );
        succeed(redan(&site, "replay").arg(&recording));
        assert_eq!(passes("/bob/notes/issues/new", "content"), carries_over);
        assert_eq!(passes("/bob/notes/_new/dev/docs", "content"), carries_over);
        assert!(!passes("/bob/notes/issues/new", "ref") && !passes("/user/login", "content"));

        let written = fs::read_to_string(site.path("redan.toml")).unwrap();
        let mut lines = written.split_inclusive('\n');
        assert!(
            original
                .split_inclusive('\n')
                .all(|old| lines.any(|new| new == old)),
            "{written}"
        );
        assert_eq!(
            written.matches('\n').count(),
            written.matches("\r\n").count()
        );
        succeed(redan(&site, "tune").arg("--write").arg(&recording));
        assert_eq!(
            fs::read_to_string(site.path("redan.toml")).unwrap(),
            written
        );
    }
}
