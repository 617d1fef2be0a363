//! How long a small request waits while its worker inspects the largest bodies that it takes.

use std::io::Write;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use flate2::{Compression, write::GzEncoder};

use super::Bench;
use super::bodies::{Bodies, CONTENTS, LAYOUTS};
use crate::proxy::{Proxy, Stage};
use crate::race::verdict;

const BYTES: usize = 9_000_000;
const BALANCED: &str =
    "[waf_profile.p]\n[[route]]\npath = '/{*rest}'\nupstream = 'origin'\nwaf_profile = 'p'\n";
const SMALL: &[u8] =
    b"GET /100 HTTP/1.1\r\nhost: localhost\r\nuser-agent: a\r\naccept: */*\r\n\r\n";

pub fn measure(bench: &Bench) -> Result<()> {
    let stage = Stage {
        workers: 1,
        ..*bench.stage
    };
    let bodies = Bodies::new(&bench.crs)?;
    let strings = (0..700_000).map(|n| format!("\"a {}\",", n % 1000));
    let strings = format!("[{}1]", String::from_iter(strings));
    let items = (0..BYTES / 60)
        .map(|n| format!(r#"{{"id":{n},"name":"blue mug {n}","tags":["a b","c"]}},"#));
    let items = format!("[{}1]", String::from_iter(items));
    let mut rows = vec![
        ("JSON".to_owned(), json("", items.as_bytes()), 1),
        (
            "JSON, eight at once".to_owned(),
            json("", items.as_bytes()),
            8,
        ),
        (
            "700,000 strings in gzip".to_owned(),
            json("content-encoding: gzip\r\n", &gzip(&strings)?),
            1,
        ),
    ];
    for (content_name, content) in CONTENTS {
        for (layout_name, layout) in LAYOUTS {
            let request = bodies.request(content, layout, BYTES, 1).to_bytes();
            rows.push((format!("{content_name}, {layout_name}"), request, 1));
        }
    }
    println!(
        "### Beside 9 MB on one worker: ms, the median of three runs\n\n\
         | Rules | Body | Status | Its time | A GET's longest wait | Within 50 ms, or a tenth |\n\
         |---|---|--:|--:|--:|---|"
    );
    for (rules, routes) in [("balanced", BALANCED), ("CRS", &bench.profiles(1))] {
        let proxy = Proxy::redan(&stage, stage.cores.on_proxy_core(), routes)?;
        for (name, request, copies) in rows.iter().filter(|(name, ..)| bench.wants(name)) {
            let mut runs = (0..3)
                .map(|_| beside(&proxy, request, *copies))
                .collect::<Result<Vec<_>>>()?;
            runs.sort();
            let (wait, time, status) = runs[1];
            let is_met = verdict(wait <= (time / 10).max(Duration::from_millis(50)));
            let [time, wait] = [time, wait].map(|span| span.as_millis());
            println!("| {rules} | {name} | {status} | {time} | {wait} | {is_met} |");
        }
    }
    Ok(())
}

/// The longest wait, the time of the bodies, and their highest status.
fn beside(proxy: &Proxy, request: &[u8], copies: usize) -> Result<(Duration, Duration, u16)> {
    let (mut light, began) = (proxy.connect()?, Instant::now());
    let address = proxy.address;
    thread::scope(|scope| {
        let post = || {
            anyhow::Ok(
                crate::client::Connection::open(address)?
                    .exchange(request)?
                    .status,
            )
        };
        let posts = Vec::from_iter((0..copies).map(|_| scope.spawn(post)));
        let mut longest = Duration::ZERO;
        while !posts.iter().all(|post| post.is_finished()) {
            let asked = Instant::now();
            ensure!(
                light.exchange(SMALL)?.status == 200,
                "a small request failed"
            );
            longest = longest.max(asked.elapsed());
            thread::sleep(Duration::from_millis(1));
        }
        let (time, mut highest) = (began.elapsed(), 0);
        for post in posts {
            highest = highest.max(post.join().map_err(|_| anyhow!("a client panicked"))??);
        }
        Ok((longest, time, highest))
    })
}

fn json(more: &str, body: &[u8]) -> Vec<u8> {
    let head = format!(
        "POST /100 HTTP/1.1\r\nhost: localhost\r\nuser-agent: a\r\naccept: */*\r\n{more}\
         content-type: application/json\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    [head.as_bytes(), body].concat()
}

fn gzip(text: &str) -> Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes())?;
    Ok(encoder.finish()?)
}
