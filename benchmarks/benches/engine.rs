//! Criterion benchmarks of reading rules and of body throughput. They are native, so they serve to
//! compare two versions of the engine, not to predict its cost in Envoy.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use fastrand::Rng;
use redan_compiler::{Folder, Policy};
use redan_differential::{Crs, Engine, Message, Redan, Settings};

const SETTINGS: Settings = Settings::blocking(1);
const INJECTION: &str = "1 union select name from accounts";
const BODIES: u64 = 100;
const FIELDS: usize = 2000;

type Field = fn(usize, &str) -> String;

/// A name, a content type, and what stands before, for each field, and after.
const FORMATS: [(&str, &str, &str, Field, &str); 4] = [
    (
        "form",
        "application/x-www-form-urlencoded",
        "kind=note",
        |index, value| format!("&note{index}={}", value.replace(' ', "+")),
        "",
    ),
    (
        "json",
        "application/json",
        r#"{"kind":"note""#,
        |index, value| format!(r#","note{index}":"{value}""#),
        "}",
    ),
    (
        "xml",
        "application/xml",
        "<notes>",
        |index, value| format!("<note number=\"{index}\">{value}</note>"),
        "</notes>",
    ),
    (
        "multipart",
        "multipart/form-data; boundary=part",
        "--part",
        |index, value| {
            let head = format!("Content-Disposition: form-data; name=\"note{index}\"");
            format!("\r\n{head}\r\n\r\n{value}\r\n--part")
        },
        "--\r\n",
    ),
];

fn crs() -> Crs {
    Crs::from_environment().expect("these benchmarks need version 4 of the Core Rule Set")
}

fn rules(criterion: &mut Criterion) {
    let crs = crs();
    let policy = Policy {
        profiles: [("default".to_owned(), crs.profile(SETTINGS))].into(),
        ..Policy::default()
    };
    let files = || Folder("/".into());
    let compile = || redan_compiler::compile_from(&policy, &mut files()).unwrap();
    let bundle = compile().bundle;
    let texts = crs.read("conf").unwrap();

    let mut group = criterion.benchmark_group("rules");
    group.sample_size(10);
    group.throughput(Throughput::Bytes(
        texts.iter().map(|(_, text)| text.len() as u64).sum(),
    ));
    group.bench_function("parse", |bencher| {
        bencher.iter(|| redan_compiler::plain_plan(&policy, &mut files()).unwrap());
    });
    group.bench_function("compile", |bencher| bencher.iter(compile));
    group.throughput(Throughput::Bytes(bundle.len() as u64));
    group.bench_function("load", |bencher| {
        bencher.iter(|| redan_compiler::load(&bundle).unwrap());
    });
}

fn bodies(criterion: &mut Criterion) {
    let redan = Redan::new(&crs(), SETTINGS).unwrap();
    let mut group = criterion.benchmark_group("bodies");
    group.sample_size(30);
    for (name, content_type, before, field, after) in FORMATS {
        let message = |seed, last: &str| {
            let rng = &mut Rng::with_seed(seed);
            let fields: String = (0..FIELDS)
                .map(|index| field(index, &phrase(rng)))
                .collect();
            post(
                content_type,
                [before, &fields, &field(FIELDS, last), after].concat(),
            )
        };
        assert_eq!(
            redan.judge(&message(0, INJECTION)).refused,
            Some(403),
            "{name}"
        );
        let messages: Vec<_> = (0..BODIES).map(|seed| message(seed, "the end")).collect();
        for message in &messages {
            assert_eq!(redan.judge(message).refused, None, "{name}");
        }

        let bytes: usize = messages.iter().map(|message| message.body.len()).sum();
        group.throughput(Throughput::Bytes(bytes as u64 / BODIES));
        let mut turns = messages.iter().cycle();
        group.bench_function(name, |bencher| {
            bencher.iter(|| turns.next().map(|message| redan.judge(black_box(message))));
        });
    }
}

fn phrase(rng: &mut Rng) -> String {
    let words = [
        "Blue", "wool", "scarf", "with", "two", "pockets", "for", "winter", "walks",
    ];
    let [a, b, c, d] = [(); 4].map(|()| words[rng.usize(..words.len())]);
    format!("{a} {b} {c} {d} size {}", rng.u16(..))
}

fn post(content_type: &str, body: String) -> Message {
    let length = body.len().to_string();
    let headers = [
        ("host", "store.example.com"),
        ("user-agent", "Mozilla/5.0"),
        ("accept", "*/*"),
        ("content-type", content_type),
        ("content-length", &length),
    ];
    Message {
        method: "POST".to_owned(),
        target: "/notes".to_owned(),
        headers: headers
            .map(|(name, value)| (name.into(), value.into()))
            .into(),
        body: body.into_bytes(),
        response: None,
    }
}

criterion_group!(benches, rules, bodies);
criterion_main!(benches);
