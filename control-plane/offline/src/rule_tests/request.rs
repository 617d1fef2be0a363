//! From a stage's input to the bytes that are sent, with the defaults that go-ftw adds.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::format::{Content, Input};
use super::template::{self, Variables};
use crate::http1::{Response, values};

const FORM: &str = "application/x-www-form-urlencoded";

/// What the earlier stages of a test leave to the later ones.
#[derive(Default)]
pub struct Session {
    redirect: Option<String>,
    cookies: BTreeMap<String, String>,
}

impl Session {
    pub fn remember(&mut self, input: &Input, response: Option<&Response>) {
        let texts = |response: Option<&Response>, name| -> Vec<String> {
            let values = response.into_iter().flat_map(|r| values(&r.headers, name));
            values.map(|v| String::from_utf8_lossy(v).into()).collect()
        };
        self.redirect = texts(response.filter(|r| r.status / 100 == 3), "location").pop();
        if input.save_cookie == Some(true) {
            for line in texts(response, "set-cookie") {
                let pair = line.split(';').next().and_then(|pair| pair.split_once('='));
                (self.cookies).extend(pair.map(|(name, value)| (name.into(), value.into())));
            }
        }
    }

    pub fn request(&self, input: &Input, variables: &Variables) -> Result<Vec<u8>, String> {
        // Only a body is a template in a test without variables.
        let fill = |text: &str| match variables.is_empty() {
            true => Ok(text.to_owned()),
            false => template::expand(text, variables),
        };
        let mut headers = Headers::default();
        for (name, value) in input.headers.iter().flatten() {
            headers.0.push((name.clone(), fill(value)?));
        }
        let autocomplete = input.autocomplete_headers.unwrap_or(true);
        if autocomplete && input.content.is_some() {
            headers.default_to("Content-Type", FORM);
        }
        let body = match &input.content {
            Some(Content::WholeRequest(bytes)) => return Ok(bytes.clone()),
            Some(Content::Body(bytes)) => bytes.clone(),
            Some(Content::Data(data)) => {
                let kind = headers.get("Content-Type").unwrap_or_default();
                encode(template::expand(data, variables)?, kind, autocomplete).into()
            }
            None => Vec::new(),
        };
        let method = input.method.as_deref().unwrap_or("GET");
        if autocomplete {
            headers.default_to("Connection", "close");
            let has_body = !body.is_empty() || ["POST", "PUT", "PATCH", "DELETE"].contains(&method);
            if has_body && headers.get("Transfer-Encoding").is_none() {
                headers.default_to("Content-Length", &body.len().to_string());
            }
        }
        if !self.cookies.is_empty() {
            let pairs = self.cookies.iter().map(|(n, value)| format!("{n}={value}"));
            (headers.0).push(("Cookie".into(), pairs.collect::<Vec<_>>().join("; ")));
        }
        let uri = match input.follow_redirect {
            Some(true) => self.redirected()?,
            _ => fill(input.uris.iter().flatten().next().map_or("/", |uri| uri))?,
        };
        let version = input.version.as_deref().unwrap_or("HTTP/1.1");
        let mut head = format!("{method} {uri} {version}\r\n");
        for (name, value) in &headers.0 {
            head += &format!("{name}: {value}\r\n");
        }
        Ok([head.as_bytes(), b"\r\n", &body].concat())
    }

    /// The path and query alone: a redirect leads back to the same listener, whatever its host.
    fn redirected(&self) -> Result<String, String> {
        let location = (self.redirect.as_deref())
            .ok_or("`follow_redirect` needs a redirect as the previous stage's response")?;
        let location: http::Uri = (location.parse())
            .map_err(|error| format!("cannot follow the redirect to `{location}`: {error}"))?;
        Ok((location.path_and_query()).map_or("/".to_owned(), ToString::to_string))
    }
}

#[derive(Default)]
struct Headers(Vec<(String, String)>);

impl Headers {
    fn get(&self, wanted: &str) -> Option<&str> {
        let found = (self.0.iter()).find(|(name, _)| name.eq_ignore_ascii_case(wanted));
        found.map(|(_, value)| value.as_str())
    }

    fn default_to(&mut self, name: &str, value: &str) {
        if self.get(name).is_none() {
            self.0.push((name.to_owned(), value.to_owned()));
        }
    }
}

/// Test authors write forms unescaped and multipart bodies with YAML's line ends.
fn encode(data: String, content_type: &str, autocomplete: bool) -> String {
    if content_type.contains("multipart/form-data;") {
        return data.replace("\r\n", "\n").replace('\n', "\r\n");
    }
    if !autocomplete || content_type != FORM || data.contains(['%', '+']) {
        return data;
    }
    let field = |field: &str| match field.split_once('=') {
        Some((name, value)) => format!("{}={}", form_encode(name), form_encode(value)),
        None => form_encode(field),
    };
    let fields: Vec<_> = data.split_terminator('&').map(field).collect();
    fields.join("&")
}

pub fn form_encode(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'-')
        .remove(b'_')
        .remove(b'.')
        .remove(b'~')
        .remove(b' ');
    (utf8_percent_encode(text, ESCAPED).to_string()).replace(' ', "+")
}
