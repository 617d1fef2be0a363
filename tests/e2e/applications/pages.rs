//! What a browser gets for a block or another error.

use redan_harness::{Origin, Reply, free_address, request, send};

use super::fail;
use crate::site;

const BROWSER: (&str, &str) = ("accept", "text/html,application/xhtml+xml,*/*;q=0.8");

#[tokio::test]
async fn a_browser_gets_a_page_with_the_request_id_and_other_clients_do_not() {
    let origin = Origin::saying("ok").await;
    let config = format!(
        "[server]\nlisten_http = '$HTTP'\nworkers = 1\ntrusted_proxies = ['127.0.0.1']
        [upstreams]\napp = '{}'\ndown = '{}'\n[waf_profile.p]
        [[route]]\npath = '/app'\nupstream = 'app'\nwaf_profile = 'p'
        [[route]]\npath = '/down'\nupstream = 'down'
        [[route]]\npath = '/closed'\nupstream = 'app'\nallow = ['192.0.2.1']
        [[route]]\npath = '/gone'\nrespond = 'It has gone.'\nrespond_status = 410\n",
        origin.url(),
        free_address()
    );
    let redan = site(&config).run().await;
    let ask = async |target: &str, headers: &[(&str, &str)]| {
        let headers = [&[("x-forwarded-for", "198.51.100.1")], headers].concat();
        send(redan.http, request("GET", target, &headers, "")).await
    };
    let is_html = |reply: &Reply| reply.header("content-type") == Some("text/html; charset=utf-8");
    let errors = [
        ("/app?q=%3Cscript%3Ex()", 400, "request blocked"),
        ("/down", 503, "upstream unavailable"),
        ("/closed", 403, "forbidden"),
        ("/none", 404, "no route"),
    ];
    for (target, status, message) in errors {
        let page = ask(target, &[BROWSER]).await;
        let (text, id) = (page.text(), page.header("x-request-id").unwrap());
        assert_eq!((page.status, is_html(&page)), (status, true), "{text}");
        assert!(
            text.contains(message) && text.contains(&format!("<code>{id}</code>")),
            "{text}"
        );
        let plain = ask(target, &[("accept", "*/*")]).await;
        assert!(!is_html(&plain) && plain.text().contains(message));
        let hostile = ask(target, &[BROWSER, ("x-request-id", "<i>")]).await;
        assert!(!hostile.text().contains("<i>"), "{}", hostile.text());
    }
    assert_eq!(ask("/gone", &[BROWSER]).await.text(), "It has gone.");

    let replaced = format!("{config}[error_page]\npath = 'error.html'\n");
    redan.write(
        "error.html",
        "\u{feff}<p style='width: 100%'>{{ status }} {{request_id}}</p>",
    );
    redan.reload(&replaced).await;
    for (target, status, _) in errors {
        let page = ask(target, &[BROWSER]).await;
        let id = page.header("x-request-id").unwrap();
        assert_eq!(
            page.text(),
            format!("<p style='width: 100%'>{status} {id}</p>")
        );
    }
    redan.write("error.html", "<p>\n{{path}}");
    assert!(fail(&mut redan.command("check")).contains("error.html:2: `path` is none of"));
}
