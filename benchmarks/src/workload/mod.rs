//! Generates a shop's traffic. Requests differ in their arguments, cookies and bodies, so that
//! no warm automaton flatters a filter. Browsers' fixed headers recur, as they do on a real site.

mod named;
mod varied;

use fastrand::Rng;
use redan_differential::Message;
use serde::Serialize;

pub use self::named::*;

pub const INJECTION: &str = "x' UNION SELECT name, password FROM accounts--";
const WORDS: &[&str] = &[
    "oak", "linen", "kettle", "rucksack", "lantern", "wool", "blanket", "steel", "bottle", "green",
    "folding", "stool", "canvas", "apron", "copper", "pan", "rain", "coat", "small", "notebook",
    "bamboo", "tray", "hiking", "socks", "glass", "jar", "picture", "frame", "table", "candle",
    "striped", "towel", "large", "basket", "and", "with", "for", "from", "kitchen", "outdoor",
];
const DEPOTS: &[&str] = &["Leeds North", "Porto Docks", "Graz East", "Malmö Central"];
const SORT_ORDERS: &[&str] = &["price_asc", "price_desc", "newest", "rating"];
const LANGUAGES: &[&str] = &[
    "en-GB,en;q=0.9",
    "de-AT,de;q=0.9,en;q=0.7",
    "pt-PT,pt;q=0.8",
];
const PLATFORMS: &[&str] = &[
    "Windows NT 10.0; Win64; x64",
    "Macintosh; Intel Mac OS X 10_15_7",
    "X11; Linux x86_64",
];

#[derive(Clone, Copy)]
pub struct Workload {
    pub name: &'static str,
    pub shape: Shape,
    /// How many different requests are sent, in rotation.
    pub distinct: usize,
    pub response_bytes: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// A GET with four arguments.
    Search,
    /// The same with longer headers, which hardly ever recur.
    VariedSearch,
    /// A POST of JSON, with as many items as it takes to reach this size.
    Order { bytes: usize },
    /// A GET of a fingerprinted file with this extension.
    Asset(&'static str),
    /// A GET of a static site's page, from a client that takes no compression, so that every
    /// server sends the same bytes.
    SitePage,
}

/// An HTTP/1.1 request as it goes on the wire.
pub struct Request {
    pub head: String,
    pub body: Vec<u8>,
}

#[derive(Serialize)]
struct Item {
    sku: String,
    name: String,
    count: u8,
    price: f64,
    currency: &'static str,
    express: bool,
    depot: &'static str,
    chosen_at: String,
    notify: String,
    details: String,
}

impl Workload {
    /// The same index always gives the same request.
    pub fn request(&self, index: usize) -> Request {
        let mut rng = Rng::with_seed(index as u64);
        let last_field = words(&mut rng, 3);
        self.build(&mut rng, &last_field)
    }

    pub fn target(&self, index: usize) -> String {
        self.request(index).to_message().target
    }

    /// A request whose last field is an injection, which only a complete inspection finds.
    pub fn attack(&self, index: usize) -> Request {
        let injection = format!("{index}{INJECTION}");
        self.build(&mut Rng::with_seed(index as u64), &injection)
    }

    fn build(&self, rng: &mut Rng, last_field: &str) -> Request {
        // The origin takes the size of its answer from the first segment.
        let size = self.response_bytes;
        let (line, body) = match self.shape {
            Shape::Search | Shape::VariedSearch => {
                let line = format!(
                    "GET /{size}/search?category={}&page={}&sort={}&q={}",
                    pick(rng, WORDS),
                    rng.u8(1..60),
                    pick(rng, SORT_ORDERS),
                    form_encode(last_field, "+"),
                );
                if self.shape == Shape::VariedSearch {
                    let head = format!("{line} HTTP/1.1\r\n{}\r\n", varied::headers(rng, WORDS));
                    return Request {
                        head,
                        body: Vec::new(),
                    };
                }
                (line, String::new())
            }
            Shape::Order { bytes } => (
                format!("POST /{size}/orders"),
                order(rng, bytes, last_field),
            ),
            Shape::SitePage => {
                let line = format!("GET /{size}/{:08x}.html", rng.u32(..));
                let mut request = Request::new(rng, &line, "", Vec::new());
                request.head = request.head.replace("gzip, deflate, br, zstd", "identity");
                return request;
            }
            Shape::Asset(extension) => {
                let name = form_encode(last_field, "%20");
                let line = format!("GET /{size}/assets/{:08x}/{name}.{extension}", rng.u32(..));
                (line, String::new())
            }
        };
        Request::new(rng, &line, "application/json", body.into_bytes())
    }
}

/// `Host` and ten more.
fn browser_headers(rng: &mut Rng) -> String {
    format!(
        "Host: store.example.com\r\n\
         User-Agent: Mozilla/5.0 ({}) AppleWebKit/537.36 (KHTML, like Gecko) \
         Chrome/{}.0.0.0 Safari/537.36\r\n\
         Accept: text/html,application/xhtml+xml,application/xml;q=0.9,image/webp,*/*;q=0.8\r\n\
         Accept-Language: {}\r\n\
         Accept-Encoding: gzip, deflate, br, zstd\r\n\
         Referer: https://store.example.com/range/{}\r\n\
         Sec-Fetch-Site: same-origin\r\n\
         Sec-Fetch-Mode: navigate\r\n\
         Sec-Fetch-Dest: document\r\n\
         Upgrade-Insecure-Requests: 1\r\n\
         Cookie: sid={:032x}; layout=grid; _ga=GA1.1.{}.{}\r\n",
        pick(rng, PLATFORMS),
        rng.u8(128..144),
        pick(rng, LANGUAGES),
        pick(rng, WORDS),
        rng.u128(..),
        rng.u32(1_000_000_000..2_000_000_000),
        rng.u32(1_750_000_000..1_790_000_000),
    )
}

fn order(rng: &mut Rng, bytes: usize, note: &str) -> String {
    let end = format!(r#"],"note":{}}}"#, serde_json::Value::from(note));
    let (mut items, most) = (vec![item(rng)], 1000);
    let mut json = format!(r#"{{"items":[{}"#, items[0]);
    for index in 1.. {
        if json.len() + end.len() >= bytes {
            break;
        }
        items.extend((index < most).then(|| item(rng)));
        json.extend([",", &items[index % most]]);
    }
    json + &end
}

fn item(rng: &mut Rng) -> String {
    let item = Item {
        sku: format!("ART-{:06}", rng.u32(..1_000_000)),
        name: words(rng, 3),
        count: rng.u8(1..10),
        price: f64::from(rng.u16(99..30_000)) / 100.0,
        currency: "EUR",
        express: rng.bool(),
        depot: pick(rng, DEPOTS),
        chosen_at: format!(
            "2026-{:02}-{:02}T{:02}:{:02}:00Z",
            rng.u8(1..13),
            rng.u8(1..29),
            rng.u8(..24),
            rng.u8(..60)
        ),
        notify: format!("customer{}@example.com", rng.u16(..)),
        details: format!("The {}, {}.", words(rng, 12), words(rng, 10)),
    };
    // No sentence starts so, and libinjection would take it for SQL.
    if item.details.starts_with("The and from") {
        return self::item(rng);
    }
    serde_json::to_string(&item).expect("an item has only strings and finite numbers")
}

fn words(rng: &mut Rng, count: usize) -> String {
    (0..count)
        .map(|_| pick(rng, WORDS))
        .collect::<Vec<_>>()
        .join(" ")
}

fn pick(rng: &mut Rng, choices: &[&'static str]) -> &'static str {
    choices[rng.usize(..choices.len())]
}

pub fn form_encode(text: &str, space: &str) -> String {
    text.replace('\'', "%27")
        .replace(',', "%2C")
        .replace(' ', space)
}

impl Request {
    /// A browser's request, from its method and target.
    pub fn new(rng: &mut Rng, line: &str, content_type: &str, body: Vec<u8>) -> Self {
        let mut head = format!("{line} HTTP/1.1\r\n{}", browser_headers(rng));
        if !body.is_empty() {
            head += &format!("Content-Type: {content_type}\r\n");
            head += &format!("Content-Length: {}\r\n", body.len());
        }
        head += "\r\n";
        Self { head, body }
    }

    /// The same request for an engine in this process.
    pub fn to_message(&self) -> Message {
        let mut lines = self.head.lines();
        let mut words = lines.next().unwrap_or_default().split(' ');
        let mut word = || words.next().unwrap_or_default().to_owned();
        Message {
            method: word(),
            target: word(),
            headers: (lines.filter_map(|line| line.split_once(": ")))
                .map(|(name, value)| (name.to_ascii_lowercase(), value.into()))
                .collect(),
            body: self.body.clone(),
            response: None,
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        [self.head.as_bytes(), &self.body].concat()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn requests_differ_and_can_be_repeated() {
        for workload in [&GET, &GET_VARIED, &JSON_1K, &ASSET_4K, &SITE] {
            let requests: HashSet<_> = (0..10).map(|i| workload.request(i).to_bytes()).collect();
            assert_eq!(requests.len(), 10, "{}", workload.name);
            assert!(requests.contains(&workload.request(3).to_bytes()));
        }
    }

    #[test]
    fn an_order_is_json_of_about_the_size_asked_for_and_ends_with_the_note() {
        let json = order(&mut Rng::with_seed(1), 10_000, INJECTION);
        assert!((10_000..10_500).contains(&json.len()), "{}", json.len());
        serde_json::from_str::<serde_json::Value>(&json).unwrap();
        assert!(json.ends_with(&format!("{INJECTION}\"}}")));
    }
}
