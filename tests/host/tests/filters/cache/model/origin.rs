//! An origin whose every body says whom it is for, and which remembers what it answered.

use std::collections::HashMap;

use fastrand::Rng;
use redan_host::Headers;

use super::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// The same for all, and `public`, so also for a client with `Authorization`.
    Public,
    /// One version per language.
    ByLanguage,
    /// One version per cookie, with `Vary: Cookie`.
    ByCookie,
    /// Shared by strangers, and marked as personal for a client with a cookie.
    Account,
    /// An image that is the same for all. The origin says nothing about caching it.
    Logo,
    /// An image that is each user's own. The origin says nothing about that either.
    Avatar,
}

impl Audience {
    fn has_guessed_lifetime(self) -> bool {
        matches!(self, Self::Logo | Self::Avatar)
    }
}

#[derive(Debug)]
pub struct Page {
    pub host: &'static str,
    pub path: &'static str,
    pub tag: &'static str,
    pub audience: Audience,
    pub max_age: u64,
    pub while_revalidate: u64,
    pub if_error: u64,
    pub must_revalidate: bool,
    size: usize,
    pub version: u32,
    /// Versions below this have been purged.
    pub floor: u32,
    /// When a fetch of it last ended in an error, or was overdue.
    pub failed_at: Option<Duration>,
}

/// What a body is. Its text is the body's `ETag`, and fills the body.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    pub page: usize,
    pub variant: String,
    /// Set if it is for that user alone.
    pub user: Option<String>,
    pub version: u32,
}

/// One response of the origin, decided when the request reached it.
#[derive(Clone, Debug)]
pub struct Answer {
    pub client: usize,
    pub page: usize,
    /// `None` for an error, and for the answer to an unsafe method.
    pub label: Option<Label>,
    pub asked_at: Duration,
    pub response: Response,
}

pub struct Origin {
    pub pages: Vec<Page>,
    /// The answers that have started on their way back.
    pub sent: Vec<Answer>,
    pub labels: HashMap<String, Label>,
}

impl Origin {
    pub fn new(rng: &mut Rng) -> Self {
        use Audience::{Account, Avatar, ByCookie, ByLanguage, Logo, Public};
        let pages = [
            ("example.test", "/a/1", "red", Public, (4, 20)),
            ("other.test", "/a/1", "blue", Public, (0, 0)),
            ("example.test", "/a/1?x=1", "blue", ByLanguage, (0, 20)),
            ("example.test", "/a/2", "red", Account, (4, 0)),
            ("example.test", "/b", "green", ByCookie, (2, 6)),
            ("example.test", "/logo.png", "green", Logo, (0, 0)),
            ("example.test", "/a/me.png", "blue", Avatar, (0, 0)),
        ];
        let page = |(host, path, tag, audience, (while_revalidate, if_error))| Page {
            host,
            path,
            tag,
            audience,
            max_age: match Audience::has_guessed_lifetime(audience) {
                true => DEFAULT_TTL_SECS,
                false => rng.u64(2..8),
            },
            while_revalidate,
            if_error,
            must_revalidate: audience == Public && while_revalidate == 0 && rng.bool(),
            size: rng.usize(100..20_000),
            version: 0,
            floor: 0,
            failed_at: None,
        };
        Self {
            pages: pages.map(page).into(),
            sent: Vec::new(),
            labels: HashMap::new(),
        }
    }

    /// What the origin would now give to a request with these headers.
    pub fn select(&self, page: usize, request: &Headers) -> Label {
        let Page { audience, .. } = self.pages[page];
        let header = |name| request.get(name).map(str::to_owned);
        let variant = match audience {
            Audience::ByLanguage => header("accept-language"),
            Audience::ByCookie => header("cookie"),
            _ => None,
        };
        let token = header("authorization").or(header("x-sub"));
        let user = match audience {
            Audience::Public | Audience::Logo => None,
            Audience::Account | Audience::Avatar => token.or(header("cookie")),
            Audience::ByLanguage | Audience::ByCookie => token,
        };
        Label {
            page,
            variant: variant.unwrap_or_default(),
            user,
            version: self.pages[page].version,
        }
    }

    pub fn etag(&self, label: &Label) -> String {
        let Page { host, path, .. } = self.pages[label.page];
        let (variant, version) = (&label.variant, label.version);
        let user = label.user.as_deref().unwrap_or("anyone");
        format!("\"{host}{path}|{variant}|{user}|{version}\"").replace(' ', "-")
    }

    pub fn body(&self, label: &Label) -> Vec<u8> {
        let etag = self.etag(label);
        let copies = self.pages[label.page].size.div_ceil(etag.len());
        etag.repeat(copies).into()
    }

    pub fn answer(&mut self, request: &Headers, now: Duration, rng: &mut Rng) -> Answer {
        let url = (request.get(":authority"), request.get(":path"));
        let is_asked = |page: &Page| url == (Some(page.host), Some(page.path));
        let page = self.pages.iter().position(is_asked).expect("a known URL");
        let client = request.get("x-correlation-id").unwrap().parse().unwrap();
        let (label, response) = match (request.get(":method").unwrap(), rng.u8(..20)) {
            ("PUT", _) => (None, answer(204)),
            (_, 0) => (None, answer(503).body("down")),
            (_, 1) => (None, answer(500)),
            (_, 2) => (None, Response::unreachable()),
            _ => {
                let label = self.select(page, request);
                let response = self.represent(&label, request, rng);
                self.labels.insert(self.etag(&label), label.clone());
                (Some(label), response)
            }
        };
        Answer {
            client,
            page,
            label,
            asked_at: now,
            response,
        }
    }

    fn represent(&self, label: &Label, request: &Headers, rng: &mut Rng) -> Response {
        let (page, etag, body) = (&self.pages[label.page], self.etag(label), self.body(label));
        let known = (request.all("if-none-match").iter()).any(|tags| tags.contains(&etag));
        let mut response = if known {
            answer(304)
        } else if request.get(":method") == Some("HEAD") {
            answer(200)
        } else if request.get("range").is_some() {
            let range = format!("bytes 10-59/{}", body.len());
            let part = answer(206).header("content-range", range);
            part.body(&body[10..60])
        } else if rng.bool() {
            ok(&body).header("content-length", body.len().to_string())
        } else {
            ok(&body).chunked(body.len() / 3)
        };
        response =
            (response.header("etag", etag)).header("surrogate-key", format!("site {}", page.tag));
        if page.audience.has_guessed_lifetime() {
            return response.header("content-type", "image/png");
        }
        response = (response.header("content-type", "text/html"))
            .header("cache-control", page.directives());
        let cookie = format!("for={}", request.get("x-correlation-id").unwrap());
        // A token alone must keep an answer personal, with no help from the origin.
        let has_token = request
            .get("authorization")
            .or(request.get("x-sub"))
            .is_some();
        let needs_mark = label.user.is_some() && !has_token;
        if needs_mark && rng.bool() {
            response = response.header("cache-control", "private");
        } else if needs_mark || rng.u8(..16) == 0 {
            response = response.header("set-cookie", cookie);
        }
        match page.audience {
            Audience::ByLanguage => response.header("vary", "Accept-Language"),
            Audience::ByCookie => response.header("vary", "Cookie"),
            Audience::Public => response.header("cache-control", "public"),
            _ => response,
        }
    }
}

impl Page {
    fn directives(&self) -> String {
        let mut directives = format!("max-age={}", self.max_age);
        for (name, seconds) in [
            ("stale-while-revalidate", self.while_revalidate),
            ("stale-if-error", self.if_error),
        ] {
            if seconds > 0 {
                directives += &format!(", {name}={seconds}");
            }
        }
        if self.must_revalidate {
            directives += ", must-revalidate";
        }
        directives
    }

    /// The page changes, and the cache is told.
    pub fn purge(&mut self) {
        self.version += 1;
        self.floor = self.version;
    }
}
