//! The results, as JSON, Markdown and charts.

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use super::chart::{Bar, Panel, chart};
use super::summary::Summary;
use super::{Bench, cells, connections, sweep, targets};
use crate::race::{figure, verdict};

const CPU: &str = "µs of CPU per request, over TLS 1.3. Less is better";

#[derive(Default, Serialize)]
pub struct Report {
    format: u32,
    processor: String,
    runs: u32,
    seconds: u32,
    pub targets: Vec<targets::Row>,
    pub cells: Vec<cells::Row>,
    pub sweep: Vec<sweep::Row>,
    pub connections: Vec<connections::Row>,
}

impl Report {
    pub fn new(bench: &Bench) -> Result<Self> {
        let processors = fs::read_to_string("/proc/cpuinfo")?;
        let model = processors
            .lines()
            .find_map(|line| line.strip_prefix("model name\t: "));
        Ok(Self {
            format: 1,
            processor: model.unwrap_or_default().into(),
            runs: bench.runs(),
            seconds: bench.options.seconds,
            ..Self::default()
        })
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder)?;
        fs::write(
            folder.join("results.json"),
            serde_json::to_vec_pretty(self)?,
        )?;
        let charts = [
            ("headline", CPU, self.headline()),
            ("cpu", CPU, self.by_workload(|row| &row.cpu_micros)),
            (
                "throughput",
                "Requests a second on one core. More is better",
                self.by_workload(|row| &row.requests_per_second),
            ),
            (
                "latency",
                "The 99th percentile in µs, at a fixed rate over HTTP/2. Less is better",
                self.by_workload(|row| &row.p99_micros),
            ),
            (
                "memory",
                "Peak RSS in MiB. Less is better",
                self.by_workload(|row| &row.peak_rss_mib),
            ),
            (
                "sweep",
                "Requests a second by the response's size and the connections. More is better",
                self.by_size(),
            ),
        ];
        for (name, title, panels) in charts.iter().filter(|(.., panels)| !panels.is_empty()) {
            fs::write(folder.join(format!("{name}.svg")), chart(title, panels))?;
        }
        Ok(())
    }

    fn by_workload(&self, of: fn(&cells::Row) -> &Summary) -> Vec<Panel<'_>> {
        let panel = |rows: &[cells::Row]| rows[0].workload.to_owned();
        (self.cells.chunk_by(|a, b| a.workload == b.workload))
            .map(|rows| {
                Panel(
                    panel(rows),
                    rows.iter().map(|row| Bar(&row.label, of(row))).collect(),
                )
            })
            .collect()
    }

    fn by_size(&self) -> Vec<Panel<'_>> {
        let title = |row: &sweep::Row| format!("{}, {} at once", row.size, row.connections);
        (self.sweep.chunk_by(|a, b| title(a) == title(b)))
            .map(|rows| {
                Panel(
                    title(&rows[0]),
                    rows.iter()
                        .map(|row| Bar(&row.label, &row.requests_per_second))
                        .collect(),
                )
            })
            .collect()
    }

    fn headline(&self) -> Vec<Panel<'_>> {
        let wafs = ["nginx", "envoy", "balanced", "crs", "modsecurity"];
        let caches = [
            "nginx-cache",
            "haproxy-cache",
            "varnish-cache",
            "envoy-cache",
            "cache",
        ];
        let panels = [
            ("A GET", "get", wafs),
            ("A POST of 1 KB of JSON", "json-1k", wafs),
            ("A 4 KB cache hit", "asset-4k", caches),
        ];
        let panels = panels.map(|(title, workload, setups)| {
            let row = |setup| {
                self.cells
                    .iter()
                    .find(|row| row.workload == workload && row.setup == setup)
            };
            let rows = setups.into_iter().filter_map(row);
            Panel(
                title.into(),
                rows.map(|row| Bar(&row.label, &row.cpu_micros)).collect(),
            )
        });
        panels
            .into_iter()
            .filter(|panel| !panel.1.is_empty())
            .collect()
    }

    pub fn markdown(&self) -> String {
        let target = |row: &targets::Row| {
            let targets::Row {
                workload,
                label,
                baseline,
                ratio,
                interval_95: [low, high],
                ..
            } = row;
            let [own, base] = [row.cpu_micros, row.baseline_cpu_micros].map(figure);
            let target = row
                .at_most
                .map(|most| format!("{most}: {}", verdict(*ratio <= most)));
            let target = target.unwrap_or_default();
            format!(
                "{workload} | {label} | {own} | {baseline} | {base} | {ratio:.2} ({low:.2}–{high:.2}) | {target}"
            )
        };
        let cell = |row: &cells::Row| {
            format!(
                "{} | {} | {:#} | {} | {} | {} | {} | {}",
                row.workload,
                row.label,
                row.cpu_micros,
                row.requests_per_second,
                row.latency_rate,
                row.p50_micros,
                row.p99_micros,
                row.peak_rss_mib
            )
        };
        let size = |row: &sweep::Row| {
            let sweep::Row {
                size,
                connections,
                label,
                requests_per_second,
                cpu_micros,
            } = row;
            format!("{size} | {connections} | {label} | {requests_per_second:#} | {cpu_micros}")
        };
        let open = |row: &connections::Row| {
            let [peak, each] = [row.peak_rss_mib, row.kib_per_connection].map(figure);
            format!(
                "{} | {} | {:#} | {:.2} | {peak} | {each}",
                row.label, row.open, row.cpu_micros, row.cpu_ratio.median
            )
        };
        [
            table("Workload | Set-up | µs | Against | µs | Ratio | Target", &self.targets, target),
            table("Workload | Set-up | µs of CPU | Requests/s | At a rate of | p50, µs | p99, µs | Peak RSS, MiB", &self.cells, cell),
            table("Response | Connections | Set-up | Requests/s | µs of CPU", &self.sweep, size),
            table("Set-up | Open connections | µs of CPU | Against 16 | Peak RSS, MiB | KiB each", &self.connections, open),
        ]
        .concat()
    }
}

fn table<Row>(head: &str, rows: &[Row], line: impl Fn(&Row) -> String) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let lines = String::from_iter(rows.iter().map(|row| format!("| {} |\n", line(row))));
    format!(
        "| {head} |\n|{}\n{lines}\n",
        "---|".repeat(head.split('|').count())
    )
}
