//! Clients that never stop, and a count of what they got.

use std::collections::BTreeMap;
use std::mem;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use redan_harness::http::Request;
use redan_harness::{Body, Certificate, Client, Reply, Version, eventually, request, until};
use tokio::net::TcpSocket;
use tokio::task::JoinSet;

use super::app::{FORBIDDEN, page};

pub const BANNED: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 66);
/// So many requests of each client make a window.
const WINDOW: u64 = 20;
const PAUSE: Duration = Duration::from_millis(10);
const INJECTION: &str = "1' UNION SELECT password FROM users--";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Page,
    Upload,
    /// One of four cached files.
    Asset,
    /// One of a million, half of the time among the first hundred.
    AnyAsset,
    /// A GET of this path.
    At(&'static str),
    Injection,
    /// At the end of a body.
    LateInjection,
    /// A GET of this path, which must get 429.
    Limited(&'static str),
    Banned,
    /// Under the Core Rule Set.
    CrsUpload,
    CrsInjection,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Got {
    /// The page that it asked for, or the refusal that it is due.
    Due,
    Status(u16),
    /// 200 with other bytes.
    WrongBody,
    /// No connection, or one that broke.
    Nothing,
}

type Tally = BTreeMap<(Kind, Got), u64>;

#[derive(Clone)]
pub enum Way {
    Plain(SocketAddr),
    /// To a server with one of these certificates.
    Tls(SocketAddr, Vec<Certificate>),
}

/// Each kind has one client on HTTP/1.1 and one on HTTP/2.
pub struct Load {
    /// For each client.
    tallies: Vec<Arc<Mutex<Tally>>>,
    clients: JoinSet<()>,
}

impl Load {
    pub fn start(address: SocketAddr, kinds: &[Kind]) -> Self {
        Self::by(&Way::Plain(address), kinds)
    }

    pub fn by(way: &Way, kinds: &[Kind]) -> Self {
        let (mut tallies, mut clients) = (Vec::new(), JoinSet::new());
        for &kind in kinds {
            for version in [Version::Http1, Version::Http2] {
                let tally = Arc::clone(tallies.push_mut(Arc::default()));
                clients.spawn(client(way.clone(), version, kind, tally));
            }
        }
        Self { tallies, clients }
    }

    /// All since the last window, once each client has made so many more requests.
    async fn window(&mut self, size: u64) -> Tally {
        let count = |tally: &Arc<Mutex<Tally>>| tally.lock().unwrap().values().sum::<u64>();
        let due = Vec::from_iter(self.tallies.iter().map(|tally| count(tally) + size));
        until("each client's requests", async || {
            assert!(
                self.clients.try_join_next().is_none(),
                "a client has failed"
            );
            (self.tallies.iter().zip(&due)).all(|(tally, due)| count(tally) >= *due)
        })
        .await;
        let mut all = Tally::new();
        for (key, count) in self
            .tallies
            .iter()
            .flat_map(|t| mem::take(&mut *t.lock().unwrap()))
        {
            *all.entry(key).or_default() += count;
        }
        all
    }

    /// Every request since the last window got its due. Returns how many there were.
    pub async fn unharmed(&mut self) -> u64 {
        self.got(|_, got| got == Got::Due).await
    }

    /// Every request since the last window got what this allows.
    pub async fn got(&mut self, allowed: impl Fn(Kind, Got) -> bool) -> u64 {
        let tally = self.window(WINDOW).await;
        assert!(
            tally.keys().all(|&(kind, got)| allowed(kind, got)),
            "{tally:?}"
        );
        tally.values().sum()
    }

    /// Waits until each kind gets only what `end` says. On the way, `meanwhile` allows more.
    pub async fn settles(
        &mut self,
        end: impl Fn(Kind) -> Got,
        meanwhile: impl Fn(Kind, Got) -> bool,
    ) {
        let has_ended = |&(kind, got): &(Kind, Got)| got == end(kind);
        eventually("the load to settle", async || {
            let tally = self.window(3).await;
            let is_allowed = |key: &(Kind, Got)| has_ended(key) || meanwhile(key.0, key.1);
            assert!(tally.keys().all(is_allowed), "{tally:?}");
            tally.keys().all(has_ended).then_some(())
        })
        .await;
    }
}

async fn client(way: Way, version: Version, kind: Kind, tally: Arc<Mutex<Tally>>) {
    let mut open = None;
    let per_connection = if matches!(way, Way::Tls(..)) { 10 } else { 100 };
    for number in version as u64.. {
        if open.is_none() {
            open = connect(&way, version, kind).await;
        }
        let request = kind.request(number);
        let path = request.uri().path().to_owned();
        let mut outcome = match &mut open {
            Some(client) => Some(client.try_send(request).await),
            None => None,
        };
        // After a GOAWAY, the request has not left, and any client would take a new connection.
        let is_unsent = |error: &hyper::Error| error.is_canceled() || error.is_closed();
        if version == Version::Http2 && matches!(&outcome, Some(Err(error)) if is_unsent(error)) {
            open = connect(&way, version, kind).await;
            if let Some(client) = &mut open {
                outcome = Some(client.try_send(kind.request(number)).await);
            }
        }
        let reply = outcome.and_then(Result::ok);
        let is_last = |reply: &Reply| reply.header("connection") == Some("close");
        if reply.as_ref().is_none_or(is_last) || number % per_connection == 0 {
            open = None;
        }
        let got = reply.map_or(Got::Nothing, |reply| kind.judge(&path, &reply));
        *tally.lock().unwrap().entry((kind, got)).or_default() += 1;
        tokio::time::sleep(PAUSE).await;
    }
}

async fn connect(way: &Way, version: Version, kind: Kind) -> Option<Client> {
    match way {
        Way::Plain(address) => {
            let socket = TcpSocket::new_v4().unwrap();
            let source = if kind == Kind::Banned {
                BANNED
            } else {
                Ipv4Addr::LOCALHOST
            };
            socket.bind((source, 0).into()).unwrap();
            let stream = socket.connect(*address).await.ok()?;
            stream.set_nodelay(true).ok()?;
            Client::try_over(stream, version, "http").await.ok()
        }
        Way::Tls(address, certificates) => {
            for certificate in certificates {
                if let Ok(client) = Client::connect_tls(*address, version, certificate).await {
                    return Some(client);
                }
            }
            None
        }
    }
}

impl Kind {
    pub fn is_refused(self) -> bool {
        self.due() != 200
    }

    fn due(self) -> u16 {
        match self {
            Self::Injection | Self::LateInjection => 400,
            Self::Banned | Self::CrsInjection => 403,
            Self::Limited(_) => 429,
            _ => 200,
        }
    }

    fn request(self, number: u64) -> Request<Body> {
        let order = |note: &str| {
            let item = format!(r#"{{"sku": {number}, "name": "a green kettle"}},"#);
            format!(
                r#"{{"items": [{}{{}}], "note": "{note}"}}"#,
                item.repeat(number as usize % 50)
            )
        };
        let scattered = number.wrapping_mul(2_654_435_761) % [100, 1_000_000][number as usize % 2];
        let (target, body) = match self {
            Self::Page | Self::Banned => (format!("/page/{number}?q=tea"), String::new()),
            Self::Upload => ("/orders".into(), order("ring twice")),
            Self::Asset => (format!("/assets/{}", number % 4), String::new()),
            Self::AnyAsset => (format!("/assets/many/{scattered}"), String::new()),
            Self::At(path) | Self::Limited(path) => (path.into(), String::new()),
            Self::Injection => (
                format!("/?q={number}{}", INJECTION.replace(' ', "+")),
                String::new(),
            ),
            Self::LateInjection => ("/orders".into(), order(INJECTION)),
            Self::CrsUpload => ("/crs".into(), order("ring twice")),
            Self::CrsInjection => ("/crs".into(), order(INJECTION)),
        };
        let mut headers = vec![("user-agent", "Mozilla/5.0"), ("accept", "*/*")];
        headers.extend(self.is_refused().then_some((FORBIDDEN, "1")));
        let method = if body.is_empty() { "GET" } else { "POST" };
        headers.extend((!body.is_empty()).then_some(("content-type", "application/json")));
        request(method, &target, &headers, body)
    }

    fn judge(self, path: &str, reply: &Reply) -> Got {
        match reply.status {
            200 if reply.body != page(path) => Got::WrongBody,
            status if status == self.due() => Got::Due,
            status => Got::Status(status),
        }
    }
}
