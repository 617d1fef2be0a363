//! Rate limits, address lists, CORS and tokens.

mod addresses;
mod cors;
mod delegated;
mod edits;
mod inheritance;
pub mod issuer;
mod login;
mod providers;
mod rates;
mod together;
mod tokens;

use redan_harness::http::Response;
use redan_harness::{Body, Client, Origin, Redan, Reply, Version, request};

type Headers<'a> = &'a [(&'a str, &'a str)];

const XFF: &str = "x-forwarded-for";

/// A gateway with these keys in `[server]`, and a route for each path and its keys.
fn gateway(origin: &Origin, server: &str, routes: &[(&str, &str)]) -> String {
    let url = origin.url();
    let mut text = format!(
        "[server]\nlisten_http = '$HTTP'\nworkers = 2\n{server}\n[upstreams]\napp = '{url}'\n"
    );
    for (path, keys) in routes {
        text += &format!("[[route]]\npath = '{path}'\nupstream = 'app'\n{keys}\n");
    }
    text
}

/// So many requests at once, and the next one after 1,000 seconds.
fn budget(requests: u32) -> String {
    format!("rate_limit_rps = 0.001\nrate_limit_window_secs = {requests}000\n")
}

/// A GET on a new connection from 127.0.0.`peer`.
async fn from(peer: u8, redan: &Redan, target: &str, headers: Headers<'_>) -> Reply {
    let source = [127, 0, 0, peer].into();
    let mut client = Client::connect_from(source, redan.http, Version::Http1).await;
    client.send(request("GET", target, headers, "")).await
}

async fn ask(redan: &Redan, target: &str, headers: Headers<'_>) -> Reply {
    from(1, redan, target, headers).await
}

/// Every line of a header.
fn lines<'a>(reply: &'a Reply, name: &str) -> Vec<&'a str> {
    let all = reply.headers.get_all(name).iter();
    all.map(|value| value.to_str().unwrap()).collect()
}

fn response(status: u16, headers: Headers<'_>, body: String) -> Response<Body> {
    let mut response = Response::builder().status(status);
    for (name, value) in headers {
        response = response.header(*name, *value);
    }
    response.body(body.into()).unwrap()
}
