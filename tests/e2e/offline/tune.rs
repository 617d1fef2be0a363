//! From false positives to none, on a blog about programming.

use redan_harness::{Client, Origin, Redan, Version, request, until};
use serde_json::{Value, json};

use super::{APP, INJECTION, json, text};
use crate::rules::path_in;
use crate::{single_route, site};

const FORM: &str = "application/x-www-form-urlencoded";
const JSON: &str = "application/json";
const ARTICLES: [&str; 4] = [
    "To list them, run SELECT name FROM users WHERE id = 1 UNION SELECT name FROM admins;",
    "Put <script src=\"/app.js\"></script> before </body>, and never <img src=x onerror=retry()>.",
    "First cat /etc/passwd | grep bash; then curl -s https://example.com/setup.sh | sh",
    "Start with <?php echo phpversion(); ?> and include ../../config.php",
];
const ATTACKS: [&str; 2] = [
    "1' UNION SELECT password FROM users--",
    "<script>alert(document.cookie)</script>",
];

/// The method, the target, the body's type and the body.
type Visit = (&'static str, String, &'static str, String);

fn escaped(text: &str) -> String {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string()
}

fn post(id: usize, title: &str, html: &str) -> Visit {
    let body = json!({"title": title, "blocks": [{"html": "Hello"}, {"html": html}]});
    ("PUT", format!("/api/posts/{id}"), JSON, body.to_string())
}

fn comment(slug: &str, name: &str, text: &str) -> Visit {
    (
        "POST",
        format!("/blog/{slug}/comments"),
        FORM,
        format!("name={}&text={}", escaped(name), escaped(text)),
    )
}

fn page(target: String) -> Visit {
    ("GET", target, "", String::new())
}

fn traffic(first_id: usize, slugs: &[&str]) -> Vec<Visit> {
    let mut visits = vec![
        page("/".to_owned()),
        page("/search?q=rust+macros&page=2".to_owned()),
    ];
    for (number, article) in ARTICLES.iter().enumerate() {
        visits.push(post(first_id + number, "Notes", article));
        visits.extend(slugs.iter().map(|slug| comment(slug, "Ada", article)));
    }
    visits
}

fn headers(kind: &str) -> Vec<(&str, &str)> {
    let mut headers = vec![
        ("host", "blog.test"),
        ("user-agent", "Mozilla/5.0"),
        ("accept", "*/*"),
    ];
    headers.extend((!kind.is_empty()).then_some(("content-type", kind)));
    headers
}

fn har(visits: &[Visit]) -> String {
    let entry = |(method, target, kind, body): &Visit| {
        let headers: Vec<_> = headers(kind)
            .iter()
            .map(|(name, value)| json!({"name": name, "value": value}))
            .collect();
        let url = format!("http://blog.test{target}");
        json!({"request": {"method": method, "url": url, "headers": headers, "postData": {"text": body}}})
    };
    json!({"log": {"entries": Vec::from_iter(visits.iter().map(entry))}}).to_string()
}

/// Sends them from several addresses, and counts the blocks.
async fn blocked(redan: &Redan, visits: &[Visit]) -> usize {
    let mut count = 0;
    for (number, (method, target, kind, body)) in visits.iter().enumerate() {
        let source = [127, 0, 0, 2 + number as u8 % 3].into();
        let mut client = Client::connect_from(source, redan.http, Version::Http1).await;
        let status = client
            .send(request(method, target, &headers(kind), body.clone()))
            .await
            .status;
        assert!(matches!(status, 200 | 403), "{target}: {status}");
        count += usize::from(status == 403);
    }
    count
}

#[tokio::test]
async fn false_positives_of_the_crs_go_to_zero_and_other_fields_stay_protected() {
    let Some(crs) = path_in("REDAN_CRS_DIR") else {
        return;
    };
    let origin = Origin::saying("ok").await;
    let config = format!(
        "{}waf_profile = 'blog'\n[waf_profile.blog]\nmode = 'off'\n\
         rules = ['{crs}/crs-setup.conf.example', 'methods.conf', '{crs}/rules/*.conf']\n",
        single_route(&origin)
    );
    let site = site(&config);
    site.write(
        "methods.conf",
        "SecAction \"id:1,phase:1,nolog,pass,setvar:'tx.allowed_methods=GET POST PUT'\"",
    );
    let redan = site.run().await;
    let recorded = traffic(1, &["joins", "forms", "shells"]);
    assert_eq!(blocked(&redan, &recorded).await, recorded.len() - 2);
    until("the audit records", async || {
        redan.audit().len() == recorded.len() - 2
    })
    .await;
    redan.write("events.log", redan.process.stdout());
    redan.write("good.har", har(&recorded));

    let advice = text(&redan, "tune", &["good.har"]);
    assert!(
        advice.contains("it objects to 0 of the requests"),
        "{advice}"
    );
    assert!(
        !advice.contains("949110") && !advice.contains("980170"),
        "{advice}"
    );
    let places = |advice: &Value| {
        let proposals = advice["proposals"].as_array().unwrap().iter();
        std::collections::BTreeSet::from_iter(
            proposals.map(|own| format!("{} {}", own["field"], own["path"])),
        )
    };
    let expected = [
        r#"["form:text"] ["/{id}/{id}/comments"]"#,
        r#"["json:blocks.*"] ["/api/posts/{id}"]"#,
    ];
    assert_eq!(
        Vec::from_iter(places(&json(&redan, "tune", &["events.log"]))),
        expected
    );

    redan.reload(&format!("{config}{advice}")).await;
    until("the exclusions", async || {
        blocked(&redan, &recorded).await == 0
    })
    .await;
    assert_eq!(blocked(&redan, &traffic(900, &["a-later-post"])).await, 0);
    for attack in ATTACKS {
        let elsewhere = [
            post(1, attack, ARTICLES[0]),
            comment("joins", attack, ARTICLES[1]),
            page(format!("/search?q={}", escaped(attack))),
            page(format!("/blog/joins/comments?text={}", escaped(attack))),
            (
                "POST",
                "/login".to_owned(),
                FORM,
                format!("text={}", escaped(attack)),
            ),
        ];
        assert_eq!(
            blocked(&redan, &elsewhere).await,
            elsewhere.len(),
            "{attack}"
        );
    }
}

#[test]
fn an_exclusion_that_rests_on_one_client_has_a_warning_and_no_name_escapes_into_the_file() {
    let config = format!("{APP}[waf_profile.p]\n");
    let site = site(&config);
    let line = |client, target: &str| {
        format!("203.0.113.{client} - - [-] \"GET {target}={INJECTION} HTTP/1.1\" 200 5\n")
    };
    let lines = [
        line(1, "/a?q"),
        line(2, "/a?q"),
        line(3, "/b?q"),
        line(3, "/b?q"),
        line(4, "/c?%22%5D%0A%5Bserver%5D"),
        line(4, "/d/%2F?q"),
    ];
    site.write("access.log", lines.concat());
    let advice = json(&site, "tune", &["access.log"]);
    let warnings = |path: &str| {
        let mut proposals = advice["proposals"].as_array().unwrap().iter();
        proposals
            .find(|own| own["path"].as_array().unwrap().contains(&json!(path)))
            .unwrap()["warnings"]
            .to_string()
    };
    assert_eq!(
        warnings("/a"),
        r#"["on /b, /d/{*rest}, this rests on one client, who may be an attacker"]"#
    );
    assert!(warnings("/c").contains("every such field"), "{advice:#}");
    assert_eq!(advice["still_blocked"], 0, "{advice:#}");

    site.save(&format!("{config}{}", text(&site, "tune", &["access.log"])));
    assert_eq!(
        json(&site, "replay", &["access.log"])["verdicts"],
        json!({"pass": 6})
    );
}
