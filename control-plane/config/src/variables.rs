//! Other proxies' variables, carried over into values that are plain text here.

use std::sync::LazyLock;

use regex_automata::meta::Regex;

use crate::diagnostic::{Fault, at};
use crate::key_path::KeyPath;
use crate::schema;

/// nginx's own, with the families such as `$http_origin`, and anything in braces.
static NGINX: LazyLock<Regex> = LazyLock::new(|| {
    let names = "args|host|hostname|https|is_args|msec|query_string|request|scheme|status|uri";
    let families = "arg|binary|content|cookie|document|geoip2?|http|proxy|realip|remote|request\
                    |sent_http|server|ssl|time|upstream";
    let expression = format!(r"(?-u)\$(?:\{{\w+\}}|(?:{names}|(?:{families})_\w+)\b)");
    Regex::new(&expression).expect("a valid expression")
});

/// What could also be meant as text: any other `$name`, and the forms of Envoy, Apache, HAProxy
/// and Caddy.
static DOUBTFUL: LazyLock<Regex> = LazyLock::new(|| {
    let forms = r"(?-u)\$[a-z_]{3,}(?:(?u:[^0-9A-Za-z_$])|$)|^\$\w+$|%[A-Z][A-Z_]{2,}[(%]|%\{\w+\}|%\[\w|\{[a-z][\w.-]*\}";
    Regex::new(forms).expect("a valid expression")
});

/// A group of an expression, as in nginx's `rewrite`.
static GROUP: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\$[1-9]\b").expect("a valid expression"));

pub(super) fn check(file: &schema::File, warnings: &mut Vec<Fault>) -> Result<(), Fault> {
    let general = file.security_headers.csp.as_deref();
    refuse(general, &NGINX, "`csp`", at!["security_headers", "csp"])?;
    for (index, route) in file.route.iter().enumerate() {
        let table = KeyPath(at!["route", index]);
        refuse(route.csp.as_deref(), &NGINX, "`csp`", table.at("csp"))?;
        for (key, text) in [
            ("redirect", &route.redirect),
            ("rewrite", &route.rewrite),
            ("prefix_rewrite", &route.prefix_rewrite),
            ("host_rewrite", &route.host_rewrite),
        ] {
            for variables in [&NGINX, &GROUP] {
                refuse(
                    text.as_deref(),
                    variables,
                    &format!("`{key}`"),
                    table.at(key),
                )?;
            }
        }
        // A request's value may be a credential, so its line is not quoted.
        for (edits, place) in [
            (&route.request_headers, table.0.clone()),
            (&route.response_headers, table.at("response_headers")),
        ] {
            for (name, value) in edits.iter().flat_map(|e| e.set.iter().chain(&e.add)) {
                let what = format!(
                    "the value of `{}`",
                    name.split(':').next().unwrap_or_default()
                );
                refuse(Some(value), &NGINX, &what, place.clone())?;
                if DOUBTFUL.is_match(value.trim()) {
                    let message =
                        format!("{what} looks like a variable, and is sent as it is written");
                    warnings.push(Fault::new(place.clone(), message));
                }
            }
        }
    }
    Ok(())
}

fn refuse(
    text: Option<&str>,
    variables: &Regex,
    what: &str,
    place: Vec<redan_compiler::Step>,
) -> Result<(), Fault> {
    let Some(variable) = text.and_then(|text| text.get(variables.find(text)?.range())) else {
        return Ok(());
    };
    let message = format!("{what} has the variable `{variable}`, and Redan has no variables");
    let help = match variable.trim_matches(['$', '{', '}']) {
        "remote_addr" | "proxy_add_x_forwarded_for" | "realip_remote_addr" => {
            "the upstream gets the client's address in `X-Forwarded-For`; with `xff_mode = \"rewrite\"` in [server], alone"
        }
        "host" | "http_host" | "server_name" => {
            "the upstream gets the client's `Host`, and a redirect to a path keeps it"
        }
        "scheme" | "https" => "the upstream gets the scheme in `X-Forwarded-Proto`",
        "request_id" => "the upstream gets an id in `X-Request-ID`",
        "uri" | "request_uri" | "args" | "is_args" | "query_string" | "1" | "2" | "3" | "4"
        | "5" | "6" | "7" | "8" | "9" => {
            "a rewrite or redirect can use the parameters of `path`, such as `{*rest}`, and keeps the query; write a `$` itself as `%24`"
        }
        _ => "write the text itself",
    };
    Err(Fault::new(place, message).help(help))
}
