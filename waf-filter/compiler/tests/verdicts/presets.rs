//! Each preset lets its application's own requests pass, and no more.

use redan_compiler::{presets, signatures};

use crate::Waf;

const CODE: &str = "<script>x()</script> 1 UNION SELECT 1,2";
const FORM: &str = "application/x-www-form-urlencoded";
const JSON: &str = "application/json";

/// A preset, a request line, a type, and a body in which `CODE` stands for some.
#[rustfmt::skip]
const ORDINARY: [(&str, &str, &str, &str); 12] = [
    ("wordpress", "POST /blog/wp-json/wp/v2/posts/7", JSON, r#"{"content": "CODE"}"#),
    ("wordpress", "POST /index.php?rest_route=%2Fwp%2Fv2%2Fpages%2F7", JSON, r#"{"title": "CODE"}"#),
    ("wordpress", "POST /wp-json/wp/v2/templates/theme//home", JSON, r#"{"content": "CODE"}"#),
    ("wordpress", "POST /wp-admin/post.php", FORM, "content=CODE"),
    ("gitea", "POST /ann/tool.php/issues/new", FORM, "content=CODE"),
    ("gitea", "POST /ann/shop.git/git-receive-pack", "application/x-git-receive-pack-request", "CODE"),
    ("gitea", "GET /ann/shop/src/branch/main/.env", FORM, ""),
    ("nextcloud", "PUT /remote.php/dav/files/ann/a.html", "text/html", "CODE"),
    ("grafana", "POST /api/ds/query", JSON, r#"{"queries": [{"rawSql": "CODE"}]}"#),
    ("webdav", "PUT /site/index.php.bak", "text/html", "CODE"),
    ("s3", "PUT /bucket/.env", JSON, "CODE"),
    ("registry", "PUT /v2/team/app/blobs/uploads/1?digest=sha256:0", "application/octet-stream", "CODE"),
];

#[rustfmt::skip]
const HOSTILE: [(&str, &str, &str, &str); 10] = [
    ("wordpress", "POST /wp-json/wp/v2/posts/7", JSON, r#"{"slug": "CODE"}"#),
    ("wordpress", "POST /wp-json/wp/v2/posts?rest_route=/plugin/run", JSON, r#"{"content": "CODE"}"#),
    ("wordpress", "POST /plugin.php/wp-json/wp/v2/posts", JSON, r#"{"content": "CODE"}"#),
    ("wordpress", "POST /wp-comments-post.php", FORM, "comment=CODE"),
    ("gitea", "POST /user/login", FORM, "user_name=CODE"),
    ("gitea", "POST /ann/shop/git-receive-pack", FORM, "a=CODE"),
    ("nextcloud", "PUT /ocs/v2.php/cloud/users/ann", FORM, "value=CODE"),
    ("grafana", "POST /login", JSON, r#"{"user": "CODE"}"#),
    ("webdav", "PUT /a.txt", "text/plain", "<?php system($_GET['c']);"),
    ("s3", "POST /bucket?delete", "application/xml", "<Key><![CDATA[CODE]]></Key>"),
];

fn is_blocked(profile: &str, (_, line, kind, body): (&str, &str, &str, &str)) -> bool {
    let (method, target) = line.split_once(' ').unwrap();
    let headers = [(":method", method), ("content-type", kind)];
    let exchange =
        Waf::new(profile).exchange(target, &headers, body.replace("CODE", CODE).as_bytes());
    exchange.status().is_some()
}

fn with(preset: &str) -> String {
    format!(r#"{{"presets": ["{preset}"]}}"#)
}

#[test]
fn an_applications_own_requests_pass_and_attacks_beside_them_do_not() {
    for case in ORDINARY {
        assert!(
            is_blocked("{}", case) && !is_blocked(&with(case.0), case),
            "{case:?}"
        );
    }
    for case in HOSTILE {
        assert!(is_blocked(&with(case.0), case), "{case:?}");
    }
    let denying = r#"{"presets": "wordpress", "deny_patterns": ["union select"]}"#;
    assert!(is_blocked(denying, ORDINARY[0]));
}

/// The compiler takes a preset's names on trust, since a profile may lack the CRS.
#[test]
fn presets_name_only_rules_that_exist() {
    assert_eq!(presets::all().len(), 7);
    let mut known = String::from("'attacks' 'owasp_crs'");
    for signature in signatures::all().unwrap() {
        known += &format!(" '{}' '{}'", signature.id, signature.category);
    }
    let Some(crs) = redan_prerequisites::path_in("REDAN_CRS_DIR") else {
        return;
    };
    for file in std::fs::read_dir(crs.join("rules")).unwrap() {
        known += &std::fs::read_to_string(file.unwrap().path()).unwrap();
    }
    for preset in presets::all() {
        Waf::new(&format!(
            r#"{{"presets": "{}", "directives": "SecAction id:1"}}"#,
            preset.name
        ));
        let exclusions = preset
            .exclusions
            .iter()
            .chain(&preset.exclusions_beside_signatures);
        for rule in exclusions.flat_map(|exclusion| &exclusion.rule) {
            let exists =
                known.contains(&format!("'{rule}'")) || known.contains(&format!("id:{rule},"));
            assert!(exists, "{}: {rule}", preset.name);
        }
    }
}

#[test]
fn a_store_takes_any_document_and_no_web_shell() {
    let document = br#"<!DOCTYPE book [<!ENTITY one SYSTEM "file:///books/one.xml">]>"#;
    let put = [(":method", "PUT"), ("content-type", "application/xml")];
    assert_ne!(Waf::new("{}").judge("/a/b", &put, document), []);
    for preset in ["webdav", "s3"] {
        let waf = Waf::new(&format!(r#"{{"presets": "{preset}"}}"#));
        assert_eq!(waf.judge("/a/b", &put, document), []);
        assert_ne!(waf.judge("/a/b", &put, b"<?php system($_GET['c']);"), []);
    }
}
