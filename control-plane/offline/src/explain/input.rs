//! The three ways to name a request: as for curl, as raw HTTP, and as a line of a log.

use std::fs;
use std::io::{self, Read};
use std::net::IpAddr;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use clap::Args;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use redan_config::text::visible;
use redan_http::without_bom;

use crate::http1::Head;
use crate::recording::{self, Event, MissingPart, Record, Request};

#[derive(Args)]
pub struct RequestArgs {
    /// A URL, or a path with its query
    #[arg(required_unless_present = "file", conflicts_with = "file")]
    url: Option<String>,
    /// The method [default: GET, or POST with a body]
    #[arg(
        short = 'X',
        long = "request",
        value_name = "METHOD",
        conflicts_with = "file"
    )]
    method: Option<String>,
    /// A header, as in 'Content-Type: application/json'. 'Name:' removes one
    #[arg(
        short = 'H',
        long = "header",
        value_name = "HEADER",
        conflicts_with = "file"
    )]
    headers: Vec<String>,
    /// The body, or @FILE. Several are joined with `&`
    #[arg(
        short,
        long,
        visible_alias = "data-binary",
        allow_hyphen_values = true,
        conflicts_with = "file"
    )]
    data: Vec<String>,
    /// The same, where `@` is no file
    #[arg(
        long,
        value_name = "DATA",
        allow_hyphen_values = true,
        conflicts_with = "file"
    )]
    data_raw: Vec<String>,
    /// A form field, whose value is escaped for you
    #[arg(long, value_name = "NAME=VALUE", conflicts_with = "file")]
    data_urlencode: Vec<String>,
    /// Cookies, as in 'a=1; b=2'
    #[arg(short = 'b', long, conflicts_with = "file")]
    cookie: Option<String>,
    /// A file with a raw HTTP request, an audit record or a line of an access log; - is standard input
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// The client's address
    #[arg(long, value_name = "ADDRESS")]
    client: Option<IpAddr>,
}

pub enum Subject {
    Request(Request),
    Event(Event),
}

impl RequestArgs {
    pub fn subject(&self) -> anyhow::Result<Subject> {
        let mut subject = match (&self.url, &self.file) {
            (_, Some(path)) => from_file(path)?,
            // A record that was pasted in place of the URL.
            (Some(text), _) if text.starts_with('{') => from_recording(text.as_bytes())?,
            (url, _) => Subject::Request(self.as_curl(url.as_deref().unwrap_or_default())?),
        };
        if let Subject::Request(request) = &mut subject {
            request.client = self.client.or(request.client);
        }
        Ok(subject)
    }

    fn as_curl(&self, url: &str) -> anyhow::Result<Request> {
        let body = self.body()?;
        let method =
            (self.method.as_deref()).unwrap_or(if body.is_some() { "POST" } else { "GET" });
        let mut url = recording::as_sent(url.trim());
        let has_scheme = url
            .split(['/', '?'])
            .next()
            .is_some_and(|start| start.ends_with(':'));
        if !url.starts_with('/') && !has_scheme {
            url.insert_str(0, "http://");
        }
        let mut request = Request::new(method, url.as_bytes(), "HTTP/1.1")
            .map_err(|_| anyhow!("`{}` is not a method", visible(method)))?;
        ensure!(
            request.target.starts_with(b"/"),
            "the URL must start with http://, https:// or /"
        );

        let mut defaults = vec![("user-agent", "curl/8"), ("accept", "*/*")];
        defaults.extend(self.cookie.as_deref().map(|cookie| ("cookie", cookie)));
        defaults.extend(
            body.as_ref()
                .map(|_| ("content-type", "application/x-www-form-urlencoded")),
        );
        let mut given = Vec::new();
        for header in &self.headers {
            let parts = header
                .split_once(':')
                .filter(|(name, _)| name.parse::<http::HeaderName>().is_ok());
            let (name, value) = parts.with_context(|| {
                format!("write the header `{}` like 'Name: value'", visible(header))
            })?;
            defaults.retain(|(own, _)| !own.eq_ignore_ascii_case(name));
            given.extend((!value.trim().is_empty()).then_some((name, value.trim())));
        }
        for (name, value) in defaults.into_iter().chain(given) {
            request.add_header(name, value.as_bytes());
        }
        if let Some(body) = body {
            request.set_body(body);
        }
        Ok(request)
    }

    fn body(&self) -> anyhow::Result<Option<Vec<u8>>> {
        let mut parts = Vec::new();
        for data in &self.data {
            parts.push(match data.strip_prefix('@') {
                Some(path) => read(Path::new(path))?,
                None => data.clone().into_bytes(),
            });
        }
        parts.extend(self.data_raw.iter().map(|data| data.clone().into_bytes()));
        parts.extend(self.data_urlencode.iter().map(|field| {
            let (name, value) = field.split_at(field.find('=').map_or(0, |sign| sign + 1));
            format!(
                "{name}{}",
                percent_encode(value.as_bytes(), NON_ALPHANUMERIC)
            )
            .into_bytes()
        }));
        Ok((!parts.is_empty()).then(|| parts.join(&b'&')))
    }
}

fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match path == Path::new("-") {
        true => io::stdin().read_to_end(&mut bytes).map(|_| bytes),
        false => fs::read(path),
    }
    .with_context(|| {
        format!(
            "cannot read {}",
            visible(path.as_os_str().as_encoded_bytes())
        )
    })
}

fn from_file(path: &Path) -> anyhow::Result<Subject> {
    let bytes = read(path)?;
    let text = without_bom(&bytes).trim_ascii_start();
    let mut words = text.split(|byte| *byte == b' ');
    let is_method = words.next().is_some_and(|word| {
        !word.is_empty() && word.iter().all(|b| b.is_ascii_uppercase() || *b == b'-')
    });
    match is_method {
        true => raw(text).map(Subject::Request),
        false => from_recording(text),
    }
}

/// As people paste one: with any line ends, perhaps with no blank line or a length that is off.
fn raw(text: &[u8]) -> anyhow::Result<Request> {
    let padded = [text, b"\n\n"].concat();
    let mut rest = padded.as_slice();
    let head = Head::read(&mut rest).context("the request's head is malformed")?;
    let rest = &rest[..rest.len().saturating_sub(2)];
    let word = |position| String::from_utf8_lossy(head.word(position));
    ensure!(
        head.start.len() <= 3,
        "the request line has a space in its target; write it as %20"
    );
    let mut request =
        Request::new(&word(0), head.word(1), &word(2)).map_err(|cause| anyhow!(cause))?;
    for (name, value) in &head.headers {
        request.add_header(name, value);
    }
    // An editor has turned the ends of the chunks' lines into its own.
    let lines = Vec::from_iter(rest.split(|byte| *byte == b'\n'));
    let restored = (head.is_chunked() && !rest.contains(&b'\r')).then(|| lines.join(&b"\r\n"[..]));
    let body = match head.read_body(&mut restored.as_deref().unwrap_or(rest)) {
        Ok(Some(body)) if head.is_chunked() || rest[body.len()..].trim_ascii().is_empty() => body,
        Err(error) if head.is_chunked() => bail!("the request's chunks are malformed: {error}"),
        _ => rest.trim_ascii_end().to_vec(),
    };
    request
        .gaps
        .extend(request.host.is_none().then_some(MissingPart::Host));
    if !body.is_empty() || request.header("content-length").is_some() {
        request.set_body(body);
    }
    Ok(request)
}

fn from_recording(text: &[u8]) -> anyhow::Result<Subject> {
    // A record that was printed on several lines becomes one again.
    let compact = serde_json::from_slice::<serde_json::Value>(text).map(|json| json.to_string());
    let text = compact.as_ref().map_or(text, String::as_bytes);
    let mut pieces = Vec::new();
    recording::cut("", text, &mut |_, piece| {
        pieces.push(piece);
        if pieces.len() > 1 {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    });
    match pieces.first().context("the file is empty")?.parse() {
        Err(cause) => bail!("this is no HTTP request, audit record or log line: {cause}"),
        Ok(_) if pieces.len() > 1 => {
            bail!("this holds several requests; give one, or use `redan replay`")
        }
        Ok(Record::Request(request)) => Ok(Subject::Request(request)),
        Ok(Record::Event(event)) => Ok(Subject::Event(event)),
        Ok(Record::Other(what)) => bail!("there is nothing to explain in {what}"),
    }
}
