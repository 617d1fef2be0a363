//! The dashboard's words and figures, apart from where they go on a screen.

use std::collections::BTreeMap;

use redan_config::text::{number, visible};
use redan_fleet::stats::histogram::Quantile;
use redan_offline::recording::Event;

use super::history::{History, RECENT_SECS, sum};
use crate::admin::snapshot::{Counts, Health, Tally};
use crate::admin::status::State;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tone {
    Bad,
    Doubtful,
    Good,
    Plain,
}

/// A table. Its first column is a name, and the others are figures.
pub struct Panel {
    pub title: String,
    pub columns: &'static [&'static str],
    pub rows: Vec<(Tone, Vec<String>)>,
}

pub fn headline(history: &History) -> (Tone, String) {
    match (&history.problem, &history.snapshot) {
        (Some(problem), _) => (Tone::Bad, format!("Trying again: {}", visible(problem))),
        (None, None) => (Tone::Plain, "Connecting".to_owned()),
        (None, Some(snapshot)) => {
            let (tone, state) = match snapshot {
                _ if !snapshot.ready => (Tone::Bad, "not ready"),
                _ if !snapshot.last_reload_successful => {
                    (Tone::Bad, "the last edit was not applied")
                }
                _ if snapshot.nodes.is_empty() => (Tone::Doubtful, "no Envoy is connected"),
                _ => (Tone::Good, "ready"),
            };
            let (version, generation) = (visible(&snapshot.redan_version), snapshot.generation);
            (
                tone,
                format!("Redan {version}, generation {generation}: {state}"),
            )
        }
    }
}

pub fn requests(history: &History) -> String {
    let now = history
        .rate()
        .map_or("-".to_owned(), |now| format!("{}/s", rate(now)));
    format!("Requests {now}")
}

pub fn latency(history: &History) -> String {
    let one = |percent: u8| {
        let time = match history.latency(f64::from(percent) / 100.0) {
            None => "-".to_owned(),
            Some(Quantile::About(secs)) => duration(secs),
            Some(Quantile::Over(secs)) => format!(">{}", duration(secs)),
        };
        format!("p{percent} {time}")
    };
    [50, 95, 99].map(one).join("  ")
}

pub fn legend(history: &History) -> String {
    let since = if history.was_reset {
        "the reset"
    } else {
        "Envoy started"
    };
    format!("rates: last {RECENT_SECS} s; totals: since {since}")
}

pub fn statuses(history: &History) -> Panel {
    let recent = history.recent(|counts| &counts.requests_by_class);
    let totals = &history.totals.requests_by_class;
    let classes = ["2xx", "3xx", "4xx", "5xx", "1xx", "none"]
        .into_iter()
        .enumerate();
    let shown = classes.filter(|(place, class)| *place < 4 || totals.contains_key(*class));
    let rows = shown.map(|(_, class)| {
        let tone = match class {
            _ if !recent.contains_key(class) => Tone::Plain,
            "5xx" => Tone::Bad,
            "4xx" | "none" => Tone::Doubtful,
            _ => Tone::Good,
        };
        (tone, figures(class, &recent, totals))
    });
    Panel {
        title: "Status".to_owned(),
        columns: &["/s", "total"],
        rows: rows.collect(),
    }
}

pub fn blocks(history: &History) -> Panel {
    let events = |action| count(&history.totals.waf_events_by_action, action);
    let mut title = format!("Blocks {}", number(events("block")));
    if events("shadow") > 0 {
        title += &format!(", shadow {}", number(events("shadow")));
    }
    ranking(title, history, |counts| &counts.blocks_by_rule)
}

/// The newest first. The id is last, where a narrow screen cuts it off.
pub fn latest(history: &History) -> Panel {
    let events = history
        .snapshot
        .iter()
        .flat_map(|own| own.latest_events.iter().rev());
    let row = |event: &Event| {
        let tone = match event.action.as_str() {
            "block" => Tone::Bad,
            "challenge" | "shadow" => Tone::Doubtful,
            _ => Tone::Plain,
        };
        let secs = event.time_ms / 1000;
        let time = format!(
            "{:02}:{:02}:{:02}",
            secs / 3600 % 24,
            secs / 60 % 60,
            secs % 60
        );
        let client = event
            .client
            .map_or("-".to_owned(), |client| client.to_string());
        let (action, id) = (visible(&event.action), visible(&event.request_id));
        let (request, cause) = (event.request(), event.cause());
        (
            tone,
            vec![format!(
                "{time} {action:6} {cause}  {request:.60}  {client}  {id}"
            )],
        )
    };
    Panel {
        title: "Latest events (UTC)".to_owned(),
        columns: &[],
        rows: events.map(row).collect(),
    }
}

pub fn gates(history: &History) -> Panel {
    ranking("Gate refusals".to_owned(), history, |counts| {
        &counts.refusals_by_gate
    })
}

/// A bypass is a request that no cache may answer, so the ratio leaves those out.
pub fn cache(history: &History) -> Panel {
    let recent = history.recent(|counts| &counts.cache_by_outcome);
    let [hits, misses] = ["hit", "miss"].map(|key| recent.get(key).copied().unwrap_or(0.0));
    let ratio = match hits + misses {
        0.0 => "-".to_owned(),
        all => format!("{:.0}%", 100.0 * hits / all),
    };
    let totals = &history.totals.cache_by_outcome;
    let row = |outcome| (Tone::Plain, figures(outcome, &recent, totals));
    Panel {
        title: format!("Cache hits {ratio}"),
        columns: &["/s", "total"],
        rows: ["hit", "miss", "bypass"].map(row).into(),
    }
}

pub fn routes(history: &History) -> Panel {
    let total = sum(&history.totals.requests_by_route);
    let title = format!("Routes {}", number(total));
    let recent = history.recent(|counts| &counts.requests_by_route);
    let errors = history.recent(|counts| &counts.errors_by_route);
    let totals = &history.totals.requests_by_route;
    let row = |route| {
        let mut cells = figures(route, &recent, totals);
        let errors = errors.get(route).copied();
        cells.insert(2, rate(errors.unwrap_or(0.0)));
        (errors.map_or(Tone::Plain, |_| Tone::Bad), cells)
    };
    Panel {
        title,
        columns: &["/s", "5xx/s", "total"],
        rows: busiest(&recent, totals).into_iter().map(row).collect(),
    }
}

/// The troubled ones first, each as the node sees it that has the fewest healthy endpoints.
pub fn upstreams(history: &History) -> Panel {
    let mut worst = BTreeMap::<&str, Health>::new();
    let nodes = history.snapshot.iter().flat_map(|snapshot| &snapshot.nodes);
    for (name, health) in nodes
        .flat_map(|node| &node.traffic)
        .flat_map(|t| &t.upstreams)
    {
        let known = worst.entry(name).or_insert(*health);
        *known = std::cmp::min_by_key(*known, *health, |health| health.healthy);
    }
    let requests = history.recent(|counts| &counts.requests_by_upstream);
    let failures = history.recent(|counts| &counts.connect_failures_by_upstream);
    let row = |(name, health): (&str, Health)| {
        let (healthy, endpoints) = (health.healthy, health.endpoints);
        let (tone, state) = match healthy {
            _ if history.problem.is_some() => (Tone::Plain, "?"),
            0 => (Tone::Bad, "down"),
            _ if failures.contains_key(name) => (Tone::Bad, "failing"),
            _ if healthy < endpoints => (Tone::Doubtful, "degraded"),
            _ if health.probed || requests.contains_key(name) => (Tone::Good, "up"),
            _ => (Tone::Plain, "idle"),
        };
        let load = rate(requests.get(name).copied().unwrap_or(0.0));
        (
            tone,
            vec![
                visible(name),
                state.to_owned(),
                format!("{healthy}/{endpoints}"),
                load,
            ],
        )
    };
    by_trouble(
        "Upstreams",
        &["state", "healthy", "/s"],
        worst.into_iter().map(row),
    )
}

pub fn nodes(history: &History) -> Panel {
    let nodes = history.snapshot.iter().flat_map(|snapshot| &snapshot.nodes);
    let rows = nodes.map(|node| {
        let [name, envoy, state, generation, waf, cache, ..] = node.status.cells().map(visible);
        let (tone, state) = match node.status.state {
            _ if history.problem.is_some() => (Tone::Plain, "?".to_owned()),
            State::Rejected => (Tone::Bad, state),
            _ if node.status.report_age_secs >= Some(RECENT_SECS) => {
                (Tone::Bad, "silent".to_owned())
            }
            State::InSync | State::Accepted => (Tone::Good, state),
            State::Unconfirmed | State::Updating => (Tone::Doubtful, state),
        };
        (tone, vec![name, envoy, state, generation, waf, cache])
    });
    by_trouble(
        "Nodes",
        &["Envoy", "state", "gen", "WAF policy", "cache policy"],
        rows,
    )
}

fn by_trouble(
    title: &str,
    columns: &'static [&'static str],
    rows: impl Iterator<Item = (Tone, Vec<String>)>,
) -> Panel {
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|(tone, _)| *tone);
    Panel {
        title: title.to_owned(),
        columns,
        rows,
    }
}

fn ranking(title: String, history: &History, pick: fn(&Counts) -> &Tally) -> Panel {
    let (recent, totals) = (history.recent(pick), pick(&history.totals));
    let row = |key| {
        let tone = recent.get(key).map_or(Tone::Plain, |_| Tone::Doubtful);
        (tone, figures(key, &recent, totals))
    };
    Panel {
        title,
        columns: &["/s", "total"],
        rows: busiest(&recent, totals).into_iter().map(row).collect(),
    }
}

fn busiest<'a>(recent: &BTreeMap<&'a str, f64>, totals: &'a Tally) -> Vec<&'a str> {
    let earlier = totals
        .keys()
        .map(String::as_str)
        .filter(|key| !recent.contains_key(key));
    let mut keys = Vec::from_iter(recent.keys().copied().chain(earlier));
    let rate = |key: &str| recent.get(key).copied().unwrap_or(0.0);
    keys.sort_by(|a, b| {
        (rate(b).total_cmp(&rate(a))).then(count(totals, b).cmp(&count(totals, a)))
    });
    keys
}

fn figures(key: &str, recent: &BTreeMap<&str, f64>, totals: &Tally) -> Vec<String> {
    let now = rate(recent.get(key).copied().unwrap_or(0.0));
    vec![visible(key), now, number(count(totals, key))]
}

fn count(tally: &Tally, key: &str) -> u64 {
    tally.get(key).copied().unwrap_or(0)
}

pub fn rate(per_second: f64) -> String {
    match per_second {
        0.0 => "0".to_owned(),
        ..0.05 => "<0.1".to_owned(),
        ..9.95 => format!("{per_second:.1}"),
        _ => number(per_second.round() as u64),
    }
}

fn duration(secs: f64) -> String {
    match secs * 1000.0 {
        millis @ ..9.95 => format!("{millis:.1} ms"),
        millis @ ..999.5 => format!("{millis:.0} ms"),
        _ => format!("{secs:.1} s"),
    }
}
