//! What `redan check` refuses.

use std::fs::{self, File};
use std::os::unix::fs::symlink;

use redan_harness::Site;

use super::{PUBLIC, put};
use crate::site;

fn assert_refused(site: &Site, config: &str, line: usize, cause: &str) {
    site.save(config);
    let output = site.command("check").output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    let placed = said.contains(&format!("redan.toml:{line}:"));
    assert!(
        !output.status.success() && placed && said.contains(cause),
        "{cause}: {said}"
    );
}

#[test]
fn a_static_route_that_cannot_work_is_refused_with_its_line() {
    let site = site(PUBLIC);
    put(&site, "public/a.txt", "a");
    put(&site, "hidden/.keep", "");
    assert!(site.command("check").output().unwrap().status.success());
    for (from, to, line, cause) in [
        ("'public'", "'public'\nupstream = 'a'", 5, "has no upstream"),
        (
            "'public'",
            "'public'\ncache_profile = 'a'",
            5,
            "no cache profile",
        ),
        ("'public'", "'public'\nspa = true", 5, "needs an index.html"),
        ("root = 'public'", "", 3, "needs a `root`"),
        ("mode = 'static'", "", 4, "only a static route has a `root`"),
        (
            "mode = 'static'\nroot = 'public'",
            "",
            1,
            "missing field `upstream`",
        ),
        ("/{*rest}", "/docs/", 2, "write `/docs/{*rest}`"),
        ("public", "absent", 4, "No such file"),
        ("public", "hidden", 4, "no files to serve"),
        ("public", "public/a.txt", 4, "not a folder"),
        ("public", ".", 4, "holds this configuration"),
    ] {
        assert_refused(&site, &PUBLIC.replace(from, to), line, cause);
    }
}

#[test]
fn sites_past_a_limit_are_refused() {
    let site = site(PUBLIC);
    put(&site, "public/index.html", "a");
    let sparse = File::create(site.path("public/video.mp4")).unwrap();
    sparse.set_len(17 << 20).unwrap();
    let output = site.command("check").output().unwrap();
    assert!(output.status.success());
    sparse.set_len(1 << 36).unwrap();
    assert_refused(&site, PUBLIC, 4, "128 MiB of files in all, and video.mp4");
    fs::remove_file(site.path("public/video.mp4")).unwrap();

    // Each level links to the next many times, which multiplies the paths through them.
    for level in 0..4 {
        fs::create_dir(site.path(&format!("public/{level}"))).unwrap();
        for link in 0..40 {
            let link = site.path(&format!("public/{level}/{link}"));
            symlink(format!("../{}", level + 1), link).unwrap();
        }
    }
    assert_refused(&site, PUBLIC, 4, "50000 files and folders in all");
}
