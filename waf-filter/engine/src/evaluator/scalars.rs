//! Works out a variable with one value when a rule asks.

use base64::Engine;

use super::evaluate::Evaluator;
use crate::body::{Fault, Oddities};
use crate::request::split_once;
use crate::seclang::{Processor, Scalar, Source, Value};

impl<'a> Evaluator<'a> {
    /// The method or the protocol, which many rules test.
    #[inline]
    pub(super) fn request_line_part(&self, scalar: Scalar) -> Option<&'a [u8]> {
        match scalar {
            Scalar::Method => Some(self.request.method()),
            Scalar::Protocol => {
                let line = self.facts.tables.of(Source::Line).first()?;
                self.request
                    .bytes(line.value)
                    .rsplit(|&byte| byte == b' ')
                    .next()
            }
            _ => None,
        }
    }

    /// `None` if the variable has no value now.
    pub(super) fn scalar(&self, scalar: Scalar) -> Option<Value> {
        let (request, host, tables) = (self.request, self.host, &self.facts.tables);
        let text = |text: String| Value::text(text.as_bytes());
        let flag = |is_set: bool| Value::Number(is_set.into());
        let size = |size: usize| Value::Number(size as i64);
        let length_of = |source| {
            tables
                .of(source)
                .iter()
                .map(|e| request.bytes(e.value).len())
                .sum()
        };
        let authorization = || Some(split_once(request.header("authorization")?, b' '));
        let is_multipart = self.state.processor == Some(Processor::Multipart);
        let has_fault = tables.report.fault.is_some();
        let too_many_files =
            tables.of(Source::FileSizes).len() > self.program.settings.file_limit as usize;
        Some(match scalar {
            Scalar::Method | Scalar::Protocol => Value::text(self.request_line_part(scalar)?),
            Scalar::ClientAddress => text(host.client()?.ip().to_canonical().to_string()),
            Scalar::ClientPort => Value::Number(host.client()?.port().into()),
            Scalar::ServerAddress => text(host.server()?.ip().to_canonical().to_string()),
            Scalar::ServerPort => Value::Number(host.server()?.port().into()),
            Scalar::ServerName => {
                let name = request.header("host")?;
                let port = name.iter().rposition(|byte| b":]".contains(byte));
                let port = port.filter(|&at| name.get(at) == Some(&b':'));
                Value::text(name.get(..port.unwrap_or(name.len()))?)
            }
            Scalar::AuthType => Value::text(authorization().unwrap_or_default().0),
            Scalar::RemoteUser => {
                let pair = base64::prelude::BASE64_STANDARD
                    .decode(authorization()?.1)
                    .ok()?;
                Value::text(split_once(&pair, b':').0)
            }
            // A client may choose the request id, so the time makes sampling by it unpredictable.
            Scalar::UniqueId => {
                let id =
                    String::from_utf8_lossy(request.header("x-request-id").unwrap_or_default());
                text(format!("{}.{id}", self.began().as_nanos()))
            }
            Scalar::WebAppId => text(self.program.settings.web_app_id.clone()),
            Scalar::KeyOf(collection) => (self.state.collections.iter())
                .find(|open| open.collection == collection)
                .map_or_else(|| Value::text(b""), |open| open.key.clone()),
            Scalar::HighestSeverity => Value::Number(self.state.highest_severity.into()),
            Scalar::Duration => size(host.now().saturating_sub(self.began()).as_millis() as usize),

            Scalar::ArgumentsSize => {
                let arguments = tables
                    .of(Source::Query)
                    .iter()
                    .chain(tables.of(Source::BodyArguments));
                size(
                    arguments
                        .map(|e| request.bytes(e.name).len() + request.bytes(e.value).len())
                        .sum(),
                )
            }
            Scalar::FilesSize => Value::Number(tables.file_bytes as i64),
            Scalar::BodyLength => Value::Number(self.facts.body_len as i64),
            Scalar::FullRequest => Value::text(&[&self.head(), request.body.as_slice()].concat()),
            Scalar::RequestLength => {
                Value::Number(self.head().len() as i64 + self.facts.body_len as i64)
            }
            Scalar::Processor => Value::text(match self.state.processor {
                Some(Processor::Form) => b"URLENCODED",
                Some(Processor::Multipart) => b"MULTIPART",
                Some(Processor::Json) => b"JSON",
                Some(Processor::Xml) => b"XML",
                None => b"",
            }),
            Scalar::BodyError => flag(has_fault),
            Scalar::BodyErrorMessage => {
                Value::text(tables.report.fault.map_or("", Fault::reason).as_bytes())
            }
            Scalar::BodyTooLarge => flag(tables.report.is_truncated),
            Scalar::UrlEncodedError => {
                let form = tables.of(Source::Body).iter();
                let form = form.filter(|_| self.state.processor == Some(Processor::Form));
                let mut encoded = tables.of(Source::QueryString).iter().chain(form);
                flag(encoded.any(|e| crate::checks::invalid_url_encoding(request.bytes(e.value))))
            }
            Scalar::MultipartError => {
                let is_odd = tables.report.oddities.meets(Oddities::STRICT);
                flag(is_multipart && (has_fault || is_odd || too_many_files))
            }
            Scalar::MultipartFileLimit => flag(too_many_files),
            Scalar::Multipart(oddity) => flag(tables.report.oddities.meets(oddity)),

            Scalar::Status => Value::Number(self.findings.refusal.or(self.facts.status)?.into()),
            Scalar::ResponseLength => {
                match self.facts.response_header(request, b"content-length") {
                    Some(declared) => Value::text(declared),
                    None => size(length_of(Source::ResponseBody)),
                }
            }
            Scalar::ResponseType => {
                let media = self.facts.response_type(request);
                Value::text(media.or((self.phase > 2).then_some(b""))?)
            }
            Scalar::ResponseTooLarge => flag(self.facts.response_is_truncated),

            _ => time(scalar, self.began().as_secs() as i64)?,
        })
    }

    /// The request's head as HTTP/1 would send it.
    fn head(&self) -> Vec<u8> {
        let (request, tables) = (self.request, &self.facts.tables);
        let line = tables
            .of(Source::Line)
            .iter()
            .flat_map(|line| [request.bytes(line.value), b"\r\n"]);
        let headers = tables.of(Source::Headers).iter();
        let headers = headers.flat_map(|h| {
            [
                request.bytes(h.name),
                b": ",
                request.bytes(h.value),
                b"\r\n",
            ]
        });
        line.chain(headers)
            .flatten()
            .chain(b"\r\n")
            .copied()
            .collect()
    }

    /// When a rule first asked for the time.
    pub(super) fn began(&self) -> std::time::Duration {
        *self.facts.began.get_or_init(|| self.host.now())
    }
}

fn time(scalar: Scalar, epoch: i64) -> Option<Value> {
    let time = time::OffsetDateTime::from_unix_timestamp(epoch).ok()?;
    let (hour, minute, second) = time.to_hms();
    let two_digits = |number: u8| Value::text(format!("{number:02}").as_bytes());
    Some(match scalar {
        Scalar::Time => Value::text(format!("{hour:02}:{minute:02}:{second:02}").as_bytes()),
        Scalar::Second => two_digits(second),
        Scalar::Minute => two_digits(minute),
        Scalar::Hour => two_digits(hour),
        Scalar::Day => two_digits(time.day()),
        Scalar::Weekday => Value::Number(time.weekday().number_days_from_sunday().into()),
        Scalar::Month => Value::Number(i64::from(u8::from(time.month())) - 1),
        Scalar::Year => Value::Number(time.year().into()),
        _ => Value::Number(epoch),
    })
}
