//! A request as curl's flags describe it.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use clap::{ArgGroup, Args};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use redan_config::text::visible;

use crate::recording::{self, Request};

const BOUNDARY: &str = "------------------------redanExplainBoundary";
const URL_ENCODED: &str = "application/x-www-form-urlencoded";

#[derive(Args)]
#[group(id = "curl", conflicts_with_all = ["file", "id"])]
#[command(group(ArgGroup::new("fields").args(["data", "data_raw", "data_urlencode"]).multiple(true)))]
pub struct CurlArgs {
    /// The method [default: GET, or POST with a body]
    #[arg(short = 'X', long = "request", value_name = "METHOD")]
    method: Option<String>,
    /// A header, as in 'Content-Type: application/json'. 'Name:' removes one
    #[arg(short = 'H', long = "header", value_name = "HEADER")]
    headers: Vec<String>,
    /// The body, or @FILE. Several are joined with `&`
    #[arg(short, long, visible_alias = "data-binary", allow_hyphen_values = true)]
    data: Vec<String>,
    /// The same, where `@` is no file
    #[arg(long, value_name = "DATA", allow_hyphen_values = true)]
    data_raw: Vec<String>,
    /// A form field, whose value is escaped for you
    #[arg(long, value_name = "NAME=VALUE")]
    data_urlencode: Vec<String>,
    /// Put the data into the query
    #[arg(short = 'G', long, requires = "fields")]
    get: bool,
    /// A part of a multipart form: NAME=TEXT, NAME=<FILE, or NAME=@FILE[;type=TYPE][;filename=NAME]
    #[arg(short = 'F', long, value_name = "PART", conflicts_with = "fields")]
    form: Vec<String>,
    /// The same, where the text is taken as it is
    #[arg(long, value_name = "NAME=TEXT", conflicts_with = "fields")]
    form_string: Vec<String>,
    /// A file to PUT
    #[arg(short = 'T', long, value_name = "FILE", conflicts_with_all = ["fields", "form", "form_string"])]
    upload_file: Option<PathBuf>,
    /// Cookies, as in 'a=1; b=2'
    #[arg(short = 'b', long)]
    cookie: Option<String>,
    #[arg(short = 'A', long, hide = true)]
    user_agent: Option<String>,
    #[arg(short = 'e', long, hide = true)]
    referer: Option<String>,
    #[arg(short, long, hide = true)]
    user: Option<String>,
    #[arg(short = 'I', long, hide = true)]
    head: bool,
    /// Send Accept-Encoding, as a browser's "Copy as cURL" asks
    #[arg(long)]
    compressed: bool,
    /// What curl does with the connection or the answer, which leaves the request as it is
    #[arg(
        short = 's', long = "silent", hide = true, action = clap::ArgAction::Count,
        short_aliases = ['S', 'k', 'L', 'v', 'i', 'g'],
        aliases = ["show-error", "insecure", "location", "verbose", "include", "globoff", "path-as-is"]
    )]
    _presentation: u8,
}

impl CurlArgs {
    pub fn request(&self, url: &str) -> anyhow::Result<Request> {
        let (mut url, mut body) = (url.trim().to_owned(), self.body()?);
        if let Some((query, _)) = body.take_if(|_| self.get) {
            url += if url.contains('?') { "&" } else { "?" };
            url += &String::from_utf8_lossy(&query);
        }
        let mut request = line(
            self.method.as_deref().unwrap_or(self.usual_method(&body)),
            &url,
        )?;
        let credentials =
            (self.user.as_ref()).map(|user| format!("Basic {}", BASE64_STANDARD.encode(user)));
        let defaults = [
            ("user-agent", self.user_agent.as_deref().or(Some("curl/8"))),
            ("accept", Some("*/*")),
            (
                "accept-encoding",
                self.compressed.then_some("deflate, gzip, br, zstd"),
            ),
            ("authorization", credentials.as_deref()),
            ("referer", self.referer.as_deref()),
            ("cookie", self.cookie.as_deref()),
            (
                "content-type",
                body.as_ref().and_then(|(_, kind)| kind.as_deref()),
            ),
        ];
        let mut defaults = Vec::from_iter(
            defaults
                .into_iter()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        let mut given = Vec::new();
        for header in &self.headers {
            let parts = (header.split_once(':'))
                .filter(|(name, _)| name.parse::<http::HeaderName>().is_ok());
            let (name, value) = parts.with_context(|| {
                format!("write the header `{}` like 'Name: value'", visible(header))
            })?;
            defaults.retain(|(own, _)| !own.eq_ignore_ascii_case(name));
            given.extend((!value.trim().is_empty()).then_some((name, value.trim())));
        }
        let has_parts = !self.form.is_empty() || !self.form_string.is_empty();
        for (name, value) in defaults.into_iter().chain(given) {
            // curl adds its boundary to the user's type too.
            let boundary = (has_parts && name.eq_ignore_ascii_case("content-type"))
                .then(|| format!("; boundary={BOUNDARY}"));
            request.add_header(
                name,
                (value.to_owned() + &boundary.unwrap_or_default()).as_bytes(),
            );
        }
        if let Some((body, _)) = body {
            request.set_body(body);
        }
        Ok(request)
    }

    fn usual_method<T>(&self, body: &Option<T>) -> &'static str {
        match body {
            _ if self.head => "HEAD",
            _ if self.upload_file.is_some() => "PUT",
            Some(_) => "POST",
            None => "GET",
        }
    }

    /// With its type.
    fn body(&self) -> anyhow::Result<Option<(Vec<u8>, Option<String>)>> {
        if let Some(path) = &self.upload_file {
            return Ok(Some((read(path)?, None)));
        }
        let parts = (self.form.iter().map(|own| part(own, true)))
            .chain(self.form_string.iter().map(|own| part(own, false)));
        let parts = parts.collect::<anyhow::Result<Vec<_>>>()?;
        if !parts.is_empty() {
            let body = [parts.concat(), format!("--{BOUNDARY}--\r\n").into()].concat();
            return Ok(Some((body, Some("multipart/form-data".to_owned()))));
        }
        let mut pairs = Vec::new();
        for data in &self.data {
            pairs.push(match data.strip_prefix('@') {
                Some(path) => read(Path::new(path))?,
                None => data.clone().into_bytes(),
            });
        }
        pairs.extend(self.data_raw.iter().map(|data| data.clone().into_bytes()));
        pairs.extend(self.data_urlencode.iter().map(|field| {
            let (name, value) = field.split_at(field.find('=').map_or(0, |sign| sign + 1));
            format!(
                "{name}{}",
                percent_encode(value.as_bytes(), NON_ALPHANUMERIC)
            )
            .into_bytes()
        }));
        Ok((!pairs.is_empty()).then(|| (pairs.join(&b'&'), Some(URL_ENCODED.to_owned()))))
    }
}

fn line(method: &str, url: &str) -> anyhow::Result<Request> {
    let mut url = recording::as_sent(url);
    let has_scheme = (url.split(['/', '?']).next()).is_some_and(|start| start.ends_with(':'));
    if !url.starts_with('/') && !has_scheme {
        url.insert_str(0, "http://");
    }
    let request = Request::new(method, url.as_bytes(), "HTTP/1.1")
        .map_err(|_| anyhow!("`{}` is not a method", visible(method)))?;
    ensure!(
        request.target.starts_with(b"/"),
        "the URL must start with http://, https:// or /"
    );
    Ok(request)
}

fn part(given: &str, may_name_file: bool) -> anyhow::Result<Vec<u8>> {
    let (name, value) = (given.split_once('='))
        .with_context(|| format!("write the part `{}` like NAME=VALUE", visible(given)))?;
    let quoted = |text: &str| format!("\"{}\"", text.replace('"', "%22"));
    let mut head = format!("Content-Disposition: form-data; name={}", quoted(name));
    let content = match value.split_at_checked(1).filter(|_| may_name_file) {
        Some(("<", path)) => read(Path::new(path))?,
        Some(("@", file)) => {
            let path = Path::new(file.split(';').next().unwrap_or_default());
            let option = |key| {
                file.split(';')
                    .skip(1)
                    .find_map(|own| own.trim().strip_prefix(key))
            };
            let own_name = path.file_name().unwrap_or_default().to_string_lossy();
            let name = option("filename=").map_or(&*own_name, |name| name.trim_matches('"'));
            let kind = option("type=").unwrap_or("application/octet-stream");
            head += &format!("; filename={}\r\nContent-Type: {kind}", quoted(name));
            read(path)?
        }
        _ => value.into(),
    };
    Ok([
        format!("--{BOUNDARY}\r\n{head}\r\n\r\n").as_bytes(),
        &content,
        b"\r\n",
    ]
    .concat())
}

/// The path `-` is standard input.
pub(super) fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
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
