use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::KeyCode;
use ratatui::style::Color;
use serde_json::{Value, json};

use super::history::History;
use super::screen::{Palette, Screen};
use super::{Reading, panels};

/// At this second, the node has served so many requests. All other counts follow from that.
fn node(id: &str, second: u64, served: u64) -> Value {
    json!({
        "id": id, "envoy_version": "1.40.2", "state": "in_sync", "generation": 3,
        "connected_secs": 1, "report_age_secs": 0, "waf_policy_version": "00000000abcd",
        "traffic": {
            "taken_unix_ms": second * 1000,
            "requests_by_class": {"2xx": served / 10 * 9, "4xx": served / 10},
            "requests_by_route": {"/api/{*rest}": served},
            "waf_events_by_action": {"block": served / 10},
            "blocks_by_rule": {"sqli": served / 10},
            "cache_by_outcome": {"hit": served / 10 * 3, "miss": served / 10, "bypass": served},
            "latency": {
                "buckets": [[0.002, served / 2], [0.012, served]], "count": served, "sum_secs": 0,
            },
            "upstreams": {
                "app": {"healthy": 2, "endpoints": 2, "probed": true},
                "pay": {"healthy": 0, "endpoints": 1, "probed": true},
                "old": {"healthy": 1, "endpoints": 1, "probed": false},
            },
        },
    })
}

fn reading(nodes: &[Value]) -> Reading {
    let snapshot = json!({
        "version": 1, "redan_version": "9.9.9", "ready": true, "generation": 3,
        "last_reload_successful": true, "nodes": nodes,
    });
    serde_json::from_value(snapshot).map_err(|error| panic!("{error}"))
}

fn after(readings: &[(u64, u64)]) -> History {
    let mut history = History::default();
    for &(second, served) in readings {
        history.record(reading(&[node("edge", second, served)]));
    }
    history
}

fn total(history: &History) -> u64 {
    super::history::sum(&history.totals.requests_by_class)
}

fn screen(live: History) -> Screen {
    Screen {
        address: "127.0.0.1:9900".to_owned(),
        palette: Palette::Colour,
        live,
        paused: None,
    }
}

fn draw(screen: &Screen, width: u16, height: u16) -> Buffer {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| screen.draw(frame)).unwrap();
    terminal.backend().buffer().clone()
}

/// With each run of spaces as one.
fn words(screen: &Screen, width: u16, height: u16) -> String {
    let buffer = draw(screen, width, height);
    let rows = buffer.content.chunks(width.into()).map(|row| {
        let row = String::from_iter(row.iter().map(|cell| cell.symbol()));
        Vec::from_iter(row.split_whitespace()).join(" ")
    });
    Vec::from_iter(rows).join("\n")
}

#[track_caller]
fn assert_shows(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in\n{text}");
    }
}

#[test]
fn a_rate_takes_two_reports_and_holds_until_the_next() {
    let history = after(&[(10, 1000), (12, 1200), (12, 1200), (14, 1800)]);
    assert_eq!(history.rates, [None, Some(100.0), Some(100.0), Some(300.0)]);
    assert_eq!(
        history.recent(|counts| &counts.blocks_by_rule)["sqli"],
        20.0
    );
    assert_eq!(total(&history), 1800);
}

#[test]
fn counters_that_go_back_count_from_zero() {
    let history = after(&[(10, 5000), (11, 40)]);
    assert_eq!((history.rate(), total(&history)), (Some(40.0), 5040));
    assert_eq!(
        panels::latency(&history),
        "p50 2.0 ms  p95 11 ms  p99 12 ms"
    );
}

#[test]
fn a_clock_that_is_set_back_loses_no_count() {
    let history = after(&[(100, 100), (50, 200)]);
    assert_eq!((history.rate(), total(&history)), (None, 200));
}

#[test]
fn nodes_that_join_leave_or_share_a_name_cause_no_spike() {
    let mut history = after(&[(1, 100)]);
    let twice = node("edge", 2, 200);
    history.record(reading(&[twice.clone(), twice, node("new", 2, 90_000)]));
    history.record(reading(&[node("edge", 3, 300), node("new", 3, 90_050)]));
    history.record(reading(&[node("new", 4, 90_100)]));
    assert_eq!(history.rates, [None, Some(100.0), Some(150.0), Some(50.0)]);
}

#[test]
fn a_node_that_stops_reporting_has_no_rate() {
    let (mut history, mut silent) = (after(&[(1, 100), (2, 200)]), node("edge", 2, 200));
    silent["report_age_secs"] = json!(30);
    history.record(reading(&[silent]));
    assert_eq!(history.rate(), None);
    assert_shows(&words(&screen(history), 80, 24), &["1.40.2 silent"]);
}

#[test]
fn latency_forgets_what_is_no_longer_recent() {
    let idle_until = |end| {
        after(&Vec::from_iter(
            [(0, 0)].into_iter().chain((1..=end).map(|s| (s, 100))),
        ))
    };
    assert!(idle_until(10).latency(0.5).is_some());
    assert!(idle_until(11).latency(0.5).is_none());
}

#[test]
fn an_ordinary_terminal_shows_every_panel() {
    let text = words(&screen(after(&[(1, 0), (2, 500), (3, 2000)])), 80, 24);
    let parts = [
        "Redan 9.9.9, generation 3: ready",
        "Requests 1,500/s",
        "p50 2.0 ms p95 11 ms p99 12 ms",
        "│ █│\n│ ▅█│",
        "2xx 900 1,800",
        "5xx 0 0",
        "Blocks 200",
        "sqli 100 200",
        "Cache hits 75%",
        "/api/{*rest} 1,000 0 2,000",
        "pay down 0/1",
        "app up 2/2",
        "old idle 1/1",
        "edge 1.40.2 in sync 3 00000000abcd",
        "q quit p pause r reset totals",
    ];
    assert_shows(&text, &parts);
}

#[test]
fn a_small_terminal_gets_a_summary_and_no_size_fails() {
    let mut screen = screen(after(&[(1, 0), (2, 500)]));
    let parts = ["Requests 500/s", "Blocks 50: sqli 50", "pay down", "q quit"];
    assert_shows(&words(&screen, 40, 10), &parts);
    for _ in 0..2 {
        for width in [0, 1, 2, 9, 71, 72, 110, 400] {
            for height in [0, 1, 2, 3, 21, 22, 90] {
                draw(&screen, width, height);
            }
        }
        screen.live.record(Err("refused ".repeat(40)));
    }
}

#[test]
fn an_unreachable_port_is_named_and_the_totals_go_on_afterwards() {
    let mut screen = screen(after(&[(1, 0), (2, 500)]));
    screen.live.record(Err("no Redan answers".to_owned()));
    let parts = [
        "Trying again: no Redan answers",
        "Requests -",
        "2xx 0 450",
        "? 2/2",
    ];
    assert_shows(&words(&screen, 80, 24), &parts);
    screen.live.record(reading(&[node("edge", 4, 600)]));
    assert_shows(
        &words(&screen, 80, 24),
        &[": ready", "Requests 50/s", "2xx 45 540"],
    );
}

#[test]
fn a_pause_holds_the_screen_and_a_reset_clears_the_totals() {
    let mut screen = screen(after(&[(1, 0), (2, 100)]));
    screen.press(KeyCode::Char('p'));
    screen.live.record(reading(&[node("edge", 3, 400)]));
    assert_shows(&words(&screen, 80, 24), &["PAUSED", "Blocks 10 "]);
    screen.press(KeyCode::Char('p'));
    assert_shows(&words(&screen, 80, 24), &["Blocks 40 "]);
    screen.press(KeyCode::Char('r'));
    screen.live.record(reading(&[node("edge", 4, 420)]));
    assert_shows(&words(&screen, 80, 24), &["Blocks 2 ", "since the reset"]);
}

#[test]
fn names_stay_text_and_long_lists_say_what_they_hide() {
    let mut odd = node("a\u{1b}[2Jb", 1, 10);
    for rule in 0..50 {
        odd["traffic"]["blocks_by_rule"][format!("{rule}{}", "é".repeat(99))] = json!(1);
    }
    let mut history = History::default();
    history.record(reading(&[odd]));
    assert_shows(
        &words(&screen(history), 80, 24),
        &[r"a\x1b[2Jb", "~", "and 48 more"],
    );
}

#[test]
fn monochrome_has_no_colour() {
    let mut screen = screen(after(&[(1, 0), (2, 500)]));
    let is_coloured = |screen: &Screen| {
        draw(screen, 80, 24)
            .content
            .iter()
            .any(|cell| cell.fg != Color::Reset)
    };
    assert!(is_coloured(&screen));
    screen.palette = Palette::Monochrome;
    assert!(!is_coloured(&screen));
}
