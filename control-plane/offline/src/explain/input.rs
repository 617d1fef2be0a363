//! The ways to name a request: as for curl, as raw HTTP, as a line of a log, and by its id.

use std::net::IpAddr;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use clap::Args;
use redan_http::without_bom;

use super::curl::{CurlArgs, read};
use crate::http1::Head;
use crate::recording::{self, Event, MissingPart, Record, Request};

#[derive(Args)]
pub struct RequestArgs {
    /// A URL, a path with its query, or the request id that a blocked client was shown
    #[arg(value_name = "URL|ID", required_unless_present_any = ["file", "id"], conflicts_with_all = ["file", "id"])]
    url: Option<String>,
    #[command(flatten)]
    curl: CurlArgs,
    /// A request id that could be taken for a host
    #[arg(long, conflicts_with = "file")]
    id: Option<String>,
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
            (url, _) => Subject::Request(self.curl.request(url.as_deref().unwrap_or_default())?),
        };
        if let Subject::Request(request) = &mut subject {
            request.client = self.client.or(request.client);
        }
        Ok(subject)
    }

    /// The id of the event that is asked for, which only a running instance has.
    pub fn id(&self) -> Option<&str> {
        let is_id = |text: &&str| {
            text.len() >= 16
                && text
                    .bytes()
                    .all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
                && text.contains(|c: char| c.is_ascii_digit())
        };
        let given = self.url.as_deref().map(str::trim).filter(is_id);
        self.id.as_deref().map(str::trim).or(given)
    }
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
