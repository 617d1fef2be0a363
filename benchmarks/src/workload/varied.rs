//! The headers of a large public site's visitors: phones and applications of many makes and builds,
//! arrivals from searches and campaigns, and the cookies of analytics and consent.

use fastrand::Rng;

const LANGUAGES: &[&str] = &[
    "en", "de", "fr", "es", "pt", "it", "nl", "pl", "sv", "tr", "ja",
];
const REGIONS: &[&str] = &["US", "GB", "AT", "CH", "BR", "BE", "CA", "MX", "IN", "AU"];
const SOURCES: &[&str] = &[
    "search.example.org",
    "news.example.net",
    "store.example.com",
];

fn pick(rng: &mut Rng, choices: &[&'static str]) -> &'static str {
    choices[rng.usize(..choices.len())]
}

fn token(rng: &mut Rng, len: usize) -> String {
    String::from_iter((0..len).map(|_| rng.alphanumeric()))
}

pub fn headers(rng: &mut Rng, words: &[&'static str]) -> String {
    let [first, second] = [(); 2].map(|()| pick(rng, LANGUAGES));
    format!(
        "Host: store.example.com\r\n\
         User-Agent: {}\r\n\
         Accept: text/html,application/xhtml+xml,application/xml;q=0.9,image/webp,*/*;q=0.8\r\n\
         Accept-Language: {first}-{},{first};q=0.9,{second};q=0.{}\r\n\
         Accept-Encoding: gzip, deflate, br, zstd\r\n\
         Referer: https://{}/{}/{}?utm_source={}&click={}\r\n\
         Sec-Fetch-Site: cross-site\r\n\
         Sec-Fetch-Mode: navigate\r\n\
         Sec-Fetch-Dest: document\r\n\
         Upgrade-Insecure-Requests: 1\r\n\
         Cookie: {}\r\n",
        user_agent(rng),
        pick(rng, REGIONS),
        rng.u8(1..9),
        pick(rng, SOURCES),
        pick(rng, words),
        rng.u32(..),
        pick(rng, words),
        token(rng, 24),
        cookies(rng, words),
    )
}

fn user_agent(rng: &mut Rng) -> String {
    let chrome = format!(
        "{}.0.{}.{}",
        rng.u8(110..144),
        rng.u16(5000..7700),
        rng.u8(..)
    );
    match rng.u8(..3) {
        0 => format!(
            "Mozilla/5.0 (Linux; Android {}; SM-A{}F Build/UP1A.{}.007; wv) AppleWebKit/537.36 \
             (KHTML, like Gecko) Version/4.0 Chrome/{chrome} Mobile Safari/537.36",
            rng.u8(9..17),
            rng.u16(100..999),
            rng.u32(230_000..260_000),
        ),
        1 => format!(
            "Mozilla/5.0 (iPhone; CPU iPhone OS {}_{} like Mac OS X) AppleWebKit/605.1.15 \
             (KHTML, like Gecko) CriOS/{chrome} Mobile/15E148 Safari/604.1",
            rng.u8(15..20),
            rng.u8(..8),
        ),
        _ => format!(
            "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) \
             Chrome/{chrome} Safari/537.36 Edg/{chrome}"
        ),
    }
}

fn cookies(rng: &mut Rng, words: &[&'static str]) -> String {
    let mut time = || rng.u32(1_750_000_000..1_790_000_000);
    let [first, last] = [time(), time()];
    let mut all = vec![
        format!("sid={:032x}", rng.u128(..)),
        format!("_ga=GA1.1.{}.{first}", rng.u32(..)),
        format!(
            "_ga_{}=GS1.1.{last}.{}.1.{last}.0.0.0",
            token(rng, 10),
            rng.u8(..)
        ),
        format!("csrf={}", token(rng, 43)),
        format!(
            "consent=analytics%3A1%2Cads%3A{}%2Cat%3A{first}",
            rng.u8(..2)
        ),
        format!("seen={}%2C{}", pick(rng, words), pick(rng, words)),
        format!("_fbp=fb.1.{first}{}.{}", rng.u16(100..999), rng.u64(..)),
        format!("basket={}", token(rng, 64)),
    ];
    rng.shuffle(&mut all);
    all.truncate(rng.usize(2..=all.len()));
    all.join("; ")
}
