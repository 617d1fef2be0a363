//! The parts that SecLang rules spend their time in: `cargo bench -p redan-engine`.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use redan_engine::checks::{sqli, xss};
use redan_engine::matching::Pattern;
use redan_engine::transform::Transform;

const PROSE: &str = "the parcel came on monday and two of the six cups were chipped. ";
const ESCAPED: &str = r"A%20b+%u0041 &lt;&#x41; \x41\41  /./a/../ /*c*/ é ";

fn transformations(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("transformation");
    for transform in [
        Transform::CmdLine,
        Transform::CompressWhitespace,
        Transform::CssDecode,
        Transform::HtmlEntityDecode,
        Transform::JsDecode,
        Transform::Lowercase,
        Transform::NormalizePath,
        Transform::RemoveWhitespace,
        Transform::ReplaceComments,
        Transform::UrlDecodeUni,
        Transform::Utf8ToUnicode,
    ] {
        for (kind, text) in [("prose", PROSE), ("escaped", ESCAPED)] {
            let (input, mut out) = (text.repeat(16), Vec::new());
            group.throughput(Throughput::Bytes(input.len() as u64));
            group.bench_function(format!("{transform:?}/{kind}"), |bencher| {
                bencher.iter(|| transform.apply(black_box(input.as_bytes()), &mut out));
            });
        }
    }
}

fn regexes(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("regex");
    let long = PROSE.repeat(1600);
    let assignments = "colour = green, ".repeat(6400);
    for (name, source) in [
        ("automaton", r"(?i)\b(cups|plates)\W+(?:and|or)\s+(\w+)="),
        ("backtracker", r"\b(\w+)\s*=\s*\1\b"),
    ] {
        let compile = || Pattern::from_pcre(source.as_bytes()).expect("a valid pattern");
        group.bench_function(format!("{name}/first use"), |bencher| {
            bencher.iter(|| compile().is_match(b"unit_price"));
        });
        let (pattern, mut groups) = (compile(), Vec::new());
        for (kind, text) in [
            ("short", "unit_price"),
            ("100 KB of prose", &long),
            ("100 KB of assignments", &assignments),
        ] {
            group.bench_function(format!("{name}/{kind}"), |bencher| {
                bencher.iter(|| pattern.is_match(black_box(text.as_bytes())));
            });
        }
        group.bench_function(format!("{name}/captures"), |bencher| {
            bencher.iter(|| pattern.captures(black_box(b"six cups or a=a"), &mut groups));
        });
    }
}

fn detectors(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("detectors");
    for (kind, text) in [
        ("name", "json.items.array_0.unit_price"),
        ("prose", PROSE),
        ("prose with keywords", "this is not what I ordered"),
        ("uuid", "3f2b8c1e-9d4a-4e7b-a1c5-0b6d7e8f9a2c"),
        ("url", "https://example.com/search?q=cups&page=2"),
        ("injection", "1' or '1'='1"),
    ] {
        let value = || black_box(text.as_bytes());
        group.bench_function(format!("{kind}/redan"), |bencher| {
            bencher.iter(|| (sqli(value()), xss(value())));
        });
        group.bench_function(format!("{kind}/unfiltered"), |bencher| {
            use libinjectionrs::{detect_sqli, detect_xss};
            bencher.iter(|| (detect_sqli(value()), detect_xss(value())));
        });
    }
}

criterion_group!(benches, transformations, regexes, detectors);
criterion_main!(benches);
