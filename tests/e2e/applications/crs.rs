//! `redan rules install`, and `crs = "4"`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use flate2::Compression;
use flate2::write::GzEncoder;
use redan_harness::http::Response;
use redan_harness::{Origin, Site};
use redan_prerequisites::path_in;

use super::{OFFLINE, fail, printed, succeed};
use crate::{REDAN, site};

pub fn redan(site: &Site, command: &str) -> Command {
    let mut command = site.command(command);
    command
        .env("REDAN_RULES_DIR", site.path("rules"))
        .current_dir(site.path(""));
    command
}

pub fn install(site: &Site, source: impl AsRef<Path>) -> Command {
    let mut command = Command::new(REDAN);
    command
        .args(["rules", "install", "--from"])
        .arg(source.as_ref());
    command
        .env("REDAN_RULES_DIR", site.path("rules"))
        .env("NO_PROXY", "*");
    command
}

fn sources() -> Option<(PathBuf, PathBuf)> {
    path_in("REDAN_CRS_DIR").zip(path_in("REDAN_CRS_PLUGINS_DIR"))
}

/// The rule files of a release, as GitHub packs them.
fn archive(folder: &Path) -> Vec<u8> {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for name in ["rules", "plugins", "crs-setup.conf.example"] {
        match (folder.join(name), Path::new("release").join(name)) {
            (path, packed) if path.is_dir() => tar.append_dir_all(packed, path).unwrap(),
            (path, packed) if path.is_file() => tar.append_path_with_name(path, packed).unwrap(),
            _ => {}
        }
    }
    tar.into_inner().unwrap().finish().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_mirror_gives_the_rules_which_a_profile_then_names() {
    let Some((crs, plugins)) = sources() else {
        return;
    };
    let site = site(&format!(
        "{OFFLINE}crs = '4'\ncrs_plugins = ['WordPress']\nmode = 'off'"
    ));
    let missing = fail(&mut redan(&site, "check"));
    assert!(
        missing.contains("redan.toml:7:") && missing.contains("redan rules install"),
        "{missing}"
    );

    let mirror = Origin::scripted(move |seen| {
        let folder = match seen.target.strip_prefix("/files/coreruleset/") {
            None => None,
            Some("coreruleset/archive/refs/tags/v4.28.0.tar.gz") => Some(crs.clone()),
            Some(path) => Some(plugins.join(path.split('-').next().unwrap())),
        };
        let moved = Response::builder()
            .status(302)
            .header("location", format!("/files{}", seen.target));
        let response = match folder {
            Some(folder) => Response::new(archive(&folder).into()),
            None => moved.body("".into()).unwrap(),
        };
        async { response }
    })
    .await;
    assert_eq!(
        succeed(&mut install(&site, mirror.url()))
            .matches("Verified")
            .count(),
        3
    );
    mirror.stop().await;

    let checked = succeed(&mut redan(&site, "check"));
    assert!(!checked.contains("warning"), "{checked}");
    let explained = succeed(redan(&site, "explain").arg("/?id=1'%20or%201=1--"));
    assert!(
        explained.contains("@owasp_crs/REQUEST-942") && explained.contains("blocked with 403"),
        "{explained}"
    );

    // As Coraza's users write it, and in an export, which needs no installation where it runs.
    let coraza = "directives = ['Include @coraza.conf-recommended', 'SecRuleEngine On', \
                  'Include @crs-setup.conf.example', 'Include @owasp_crs/*.conf']";
    site.save_for_wasm(&format!("{OFFLINE}mode = 'off'\n{coraza}"));
    assert!(
        succeed(redan(&site, "explain").arg("/?id=1'%20or%201=1--")).contains("blocked with 403")
    );
    let mut export = Command::new(REDAN);
    export
        .args(["export", "filter-config", "waf", "--config"])
        .arg(site.path("redan.toml"));
    let json = export
        .env("REDAN_RULES_DIR", site.path("rules"))
        .output()
        .unwrap();
    assert!(json.status.success(), "{}", printed(&json));
    assert!(
        redan_compiler::load(&json.stdout)
            .unwrap()
            .plan
            .rulebook
            .rules
            .len()
            > 100
    );
}

#[test]
fn only_the_pinned_files_are_installed() {
    let Some((crs, _)) = sources() else { return };
    let site = site(OFFLINE);
    site.write("crs.tar.gz", archive(&crs));
    succeed(&mut install(&site, site.path("crs.tar.gz")));
    let name = "REQUEST-942-APPLICATION-ATTACK-SQLI.conf";
    let installed = || fs::read_to_string(site.path("rules/owasp_crs").join(name)).unwrap();
    let original = installed();

    fs::rename(site.path("rules"), site.path("copy")).unwrap();
    let copy = site.path("copy/owasp_crs").join(name);
    fs::write(&copy, format!("\u{feff}{}", original.replace('\n', "\r\n"))).unwrap();
    site.write("copy/owasp_crs/REQUEST-000-EXTRA.conf", "SecRuleEngine Off");
    succeed(&mut install(&site, site.path("copy")));
    assert!(
        installed() == original && !site.path("rules/owasp_crs/REQUEST-000-EXTRA.conf").exists()
    );

    fs::write(&copy, original.replace("block", "pass")).unwrap();
    assert!(
        fail(&mut install(&site, site.path("copy")))
            .contains(&format!("{name} is not that of crs"))
    );
    fs::remove_file(&copy).unwrap();
    assert!(fail(&mut install(&site, site.path("copy"))).contains("is missing"));
    assert!(fail(&mut install(&site, site.path("redan.toml"))).contains("no .tar.gz"));
    assert!(installed() == original);
}

#[test]
fn the_plugins_pass_their_own_tests() {
    let Some((crs, plugins)) = sources() else {
        return;
    };
    let site = site(
        "[waf_profile.p]\nmode = 'off'\ncrs = 4\ncrs_plugins = ['wordpress', 'nextcloud']\n\
         paranoia_level = 4\ndirectives = 'SecRuleEngine DetectionOnly'",
    );
    succeed(install(&site, crs).arg("--from").arg(&plugins));
    let report = printed(&redan(&site, "test").arg(plugins).output().unwrap());
    let failed = Vec::from_iter(report.lines().filter(|line| line.starts_with(['F', 'E'])));
    // Its `Host` has spaces, which Envoy refuses.
    assert!(
        matches!(failed[..], [only] if only.starts_with("FAIL 9507350-5 ")),
        "{report}"
    );
}

#[test]
fn the_crs_reads_no_attacks_into_namespaces_images_and_files() {
    let Some((crs, _)) = sources() else { return };
    let allowed = "SecAction \"id:1,phase:1,nolog,setvar:'tx.allowed_request_content_type=|multipart/related| |application/xml|'\"";
    let files = "[[route]]\npath = '/files/{*rest}'\nupstream = 'app'\nbodies = 'files'";
    let site = site(&format!(
        "{OFFLINE}crs = '4'\nmode = 'off'\ndirectives = '''{allowed}'''\n{files}"
    ));
    succeed(&mut install(&site, crs));
    let explain = |path: &str, header: &str, body: &[u8]| {
        site.write("body", body);
        succeed(redan(&site, "explain").args([path, "-H", header, "-d", "@body"]))
    };
    let (xml, related) = (
        "Content-Type: application/xml",
        "Content-Type: multipart/related; boundary=b",
    );
    let part = |kind: &str, content: &[u8]| {
        [
            format!("--b\r\nContent-Type: {kind}\r\n\r\n").as_bytes(),
            content,
            b"\r\n--b--\r\n",
        ]
        .concat()
    };
    for (path, header, body, passes) in [
        (
            "/",
            xml,
            br#"<note xmlns="http://www.w3.org/1999/xhtml">Hello</note>"#.to_vec(),
            true,
        ),
        (
            "/",
            xml,
            br#"<note a="1' or 1=1--">Hello</note>"#.to_vec(),
            false,
        ),
        (
            "/",
            related,
            part(
                "image/png",
                b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR;cat /etc/passwd",
            ),
            true,
        ),
        ("/", related, part("text/plain", b"1' or 1=1--"), false),
        (
            "/files/a",
            "Content-Type: text/x-java",
            b"java.lang.Runtime".to_vec(),
            true,
        ),
        (
            "/a",
            "Content-Type: text/x-java",
            b"class A {}".to_vec(),
            false,
        ),
    ] {
        let text = explain(path, header, &body);
        assert_eq!(text.contains("Verdict  passes"), passes, "{text}");
    }

    // A chain that first matches every header blames the one that it refuses.
    site.write("one.log", r#"{"request": {"method": "GET", "uri": "/", "host": "a.example", "headers": {"User-Agent": ["a"], "Accept": ["*/*"], "X-HTTP-Method-Override": ["PUT"]}}}"#);
    let report = printed(
        &redan(&site, "replay")
            .args(["one.log", "--json"])
            .output()
            .unwrap(),
    );
    assert!(
        report.contains("header:x-http-method-override") && !report.contains("header:host"),
        "{report}"
    );
    assert!(report.contains("/x-http-method-override/"), "{report}");
}

#[test]
fn presets_let_git_and_upload_clients_past_the_crs() {
    let Some((crs, _)) = sources() else { return };
    let site = site(OFFLINE);
    succeed(&mut install(&site, crs));
    for (preset, request) in [
        ("gitea", "/ann/shop.git/info/refs?service=git-upload-pack"),
        (
            "s3",
            "/bucket/a?partNumber=1&uploadId=1 -X PUT -H Content-Type: -d a",
        ),
        ("s3", "/bucket/a?uploads -X POST -H Content-Type:image/png"),
        (
            "registry",
            "/v2/a/blobs/uploads/1 -X PUT -H Content-Type:application/octet-stream",
        ),
    ] {
        for (presets, passes) in [
            (format!("presets = '{preset}'"), true),
            (String::new(), false),
        ] {
            site.save(&format!("{OFFLINE}crs = '4'\n{presets}"));
            let text = succeed(redan(&site, "explain").args(request.split(' ')));
            assert_eq!(text.contains("Verdict  passes"), passes, "{text}");
        }
    }
}
