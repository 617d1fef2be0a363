//! One request, and the rules for what it may get.

use fastrand::Rng;
use redan_host::{Headers, Stream};

use super::origin::{Answer, Label, Origin};
use super::*;

const MAX_STALE_SECS: u64 = 5;
/// HTTP counts age in whole seconds.
const ROUNDING: Duration = Duration::from_secs(1);

pub struct Client<'a> {
    pub id: usize,
    pub page: usize,
    pub headers: Headers,
    pub stream: Stream<'a>,
    pub began: Duration,
    /// The oldest version that was not purged when the request began.
    floor: u32,
    pub fetch: Fetch,
    /// Whether the origin has been asked for this client, in line or by a call.
    pub reached_origin: bool,
    pub judged: bool,
}

/// How far the origin has got with the client's own request.
pub enum Fetch {
    NotAsked,
    Asked(Answer),
    Sending(Response),
    Done,
}

impl Fetch {
    pub fn is_under_way(&self) -> bool {
        matches!(self, Self::Asked(_) | Self::Sending(_))
    }
}

impl<'a> Client<'a> {
    pub fn open(proxy: &'a Proxy, origin: &Origin, id: usize, page: usize, rng: &mut Rng) -> Self {
        let method = ["PUT", "HEAD", "HEAD"].get(rng.usize(..50));
        let method = method.unwrap_or(&"GET");
        let mut headers = Headers::default();
        headers.add("x-correlation-id", id.to_string());
        headers.add("accept-language", ["de", "fr"][rng.usize(..2)]);
        match rng.u8(..12) {
            0..3 => headers.add("cookie", format!("session={}", rng.u8(..2))),
            3 => headers.add("authorization", format!("Bearer {}", rng.u8(..2))),
            // Envoy has taken a token off, and left one of its claims.
            4 => headers.add("x-sub", format!("user {}", rng.u8(..2))),
            _ => {}
        }
        match rng.u8(..24) {
            0 | 1 => headers.add("range", "bytes=10-59"),
            2 | 3 => headers.add("if-none-match", origin.etag(&origin.select(page, &headers))),
            4 => headers.add("cache-control", "no-cache"),
            5 => headers.add("cache-control", format!("max-stale={MAX_STALE_SECS}")),
            _ => {}
        }
        let target = &origin.pages[page];
        let request = Request::new(method, target.path)
            .set_header(":authority", target.host)
            .worker(rng.usize(..WORKERS));
        let request = (headers.0.iter()).fold(request, |r, (name, value)| r.header(name, value));
        let request = match headers.get("x-sub") {
            Some(_) => with_accepted_token(request),
            None => request,
        };
        headers.add(":method", method);
        Self {
            id,
            page,
            headers,
            stream: proxy.open(&request),
            began: proxy.now(),
            floor: target.floor,
            fetch: Fetch::NotAsked,
            reached_origin: false,
            judged: false,
        }
    }

    pub fn is(&self, method: &str) -> bool {
        self.headers.get(":method") == Some(method)
    }

    /// Judges a response whose headers arrived no earlier than `at`.
    pub fn check_headers(
        &self,
        got: &Outcome,
        origin: &Origin,
        at: Duration,
    ) -> Result<(), String> {
        let mut own = origin.sent.iter().filter(|answer| answer.client == self.id);
        for cookie in got.client.headers.all("set-cookie") {
            ensure(cookie == format!("for={}", self.id), "another's cookie")?;
        }
        if self.is("PUT") {
            return ensure(got.status() == 204, "a PUT must reach the origin");
        } else if got.status() >= 500 {
            // A call can also time out or break, with no answer from the origin.
            return ensure(self.reached_origin, "another's error");
        }
        let label = label_of(got, origin)?;
        let wanted = origin.select(self.page, &self.headers);
        ensure(label.page == self.page, "another key's response")?;
        ensure(label.variant == wanted.variant, "another variant")?;
        ensure(label.version >= self.floor, "a purged version")?;
        let validator = self.headers.get("if-none-match");
        match got.status() {
            200 => {}
            206 => ensure(self.headers.get("range").is_some(), "an unasked range")?,
            304 => ensure(validator == got.header("etag"), "an unasked 304")?,
            _ => return Err("a status that the origin never gave".into()),
        }
        if own.any(|answer| answer.label.as_ref() == Some(label)) {
            return Ok(());
        }
        ensure(label.user.is_none(), "a personal response from the store")?;
        let confirmed = (origin.sent.iter())
            .filter(|answer| answer.label.as_ref() == Some(label))
            .map(|answer| answer.asked_at);
        let confirmed = confirmed.max().ok_or("a response that is not sent yet")?;
        let age = at.saturating_sub(confirmed);
        let limit = self.age_limit(origin, confirmed);
        ensure(
            age < limit + ROUNDING,
            &format!("{age:?} old, not {limit:?}"),
        )
    }

    pub fn check_body(&self, got: &Outcome, origin: &Origin) -> Result<(), String> {
        if self.is("PUT") || got.status() >= 500 {
            return ensure(!got.text().contains('|'), "a page under an error's status");
        }
        let whole = origin.body(label_of(got, origin)?);
        let expected = match got.status() {
            _ if self.is("HEAD") => &[],
            304 => &[],
            206 => &whole[10..60],
            _ => &whole[..],
        };
        let body = &got.client.body;
        ensure(
            expected.starts_with(body),
            "another body than its headers name",
        )?;
        let is_whole = body.len() == expected.len();
        ensure(is_whole || !got.client.is_complete(), "a cut body as whole")?;
        let length = got
            .header("content-length")
            .filter(|_| !expected.is_empty());
        let is_right = length.is_none_or(|length| length == expected.len().to_string());
        ensure(is_right, "a wrong Content-Length")
    }

    /// The greatest age at which this client may get a response that the origin last confirmed then.
    fn age_limit(&self, origin: &Origin, confirmed: Duration) -> Duration {
        let page = &origin.pages[self.page];
        let has_failed = page.failed_at >= Some(confirmed);
        let directive = self.headers.get("cache-control").unwrap_or_default();
        let windows = [
            (true, page.while_revalidate),
            (has_failed, page.if_error.max(UNREACHABLE_SECS)),
            (directive.starts_with("max-stale"), MAX_STALE_SECS),
        ];
        let open = windows.iter().filter(|w| w.0 && !page.must_revalidate);
        secs(page.max_age + open.map(|w| w.1).max().unwrap_or(0))
    }
}

fn label_of<'a>(got: &Outcome, origin: &'a Origin) -> Result<&'a Label, String> {
    let label = got.header("etag").and_then(|etag| origin.labels.get(etag));
    label.ok_or_else(|| "an ETag that the origin never gave".into())
}

fn ensure(holds: bool, fault: &str) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| fault.into())
}
