//! Panels as lines of text, for the screen and for a pipe.

use super::history::History;
use super::panels::{self, Panel, Tone};

/// A name keeps so many columns. Figures that do not fit beside it go, from the right.
const LEAST_NAME: usize = 10;
const GAP: usize = 2;

impl Panel {
    /// The columns' titles, then the rows, in at most so much room. All of it is ASCII.
    pub fn lines(&self, width: usize, height: usize) -> Vec<(Tone, String)> {
        let room = height.saturating_sub(1);
        let shown = match self.rows.len() {
            all if all > room && room > 1 => room - 1,
            all => all.min(room),
        };
        let titles = [""]
            .iter()
            .chain(self.columns)
            .map(|title| (*title).to_owned());
        let titles = (Tone::Plain, Vec::from_iter(titles));
        let rows = Vec::from_iter([&titles].into_iter().chain(&self.rows[..shown]));
        let widest = |column: usize| {
            rows.iter()
                .map(|row| row.1[column].len())
                .max()
                .unwrap_or(0)
        };
        let mut widths =
            Vec::from_iter((1..=self.columns.len()).map(|column| widest(column) + GAP));
        while widths.iter().sum::<usize>() + LEAST_NAME.min(widest(0)) > width
            && widths.pop().is_some()
        {}
        let names = width.saturating_sub(widths.iter().sum());
        let line = |(tone, cells): &&(Tone, Vec<String>)| {
            let mut line = format!("{:names$}", shortened(&cells[0], names));
            line.extend(
                cells[1..]
                    .iter()
                    .zip(&widths)
                    .map(|(cell, &width)| format!("{cell:>width$}")),
            );
            (*tone, line)
        };
        let mut lines = Vec::from_iter(rows.iter().map(line));
        match self.rows.len() - shown {
            0 if shown == 0 => {
                lines = vec![
                    (Tone::Plain, String::new()),
                    (Tone::Plain, "none".to_owned()),
                ]
            }
            0 => {}
            hidden => lines.push((Tone::Plain, format!("and {hidden} more"))),
        }
        lines.truncate(height);
        lines
    }

    /// The title and each row's name with one of its figures, for a small screen.
    pub fn line(&self, column: usize) -> (Tone, String) {
        let rows = self.rows.iter().take(8);
        let rows = Vec::from_iter(rows.map(|(_, cells)| format!("{} {}", cells[0], cells[column])));
        let tone = self.rows.iter().map(|(tone, _)| *tone).min();
        let rows = if rows.is_empty() {
            "none".to_owned()
        } else {
            rows.join(", ")
        };
        (
            tone.unwrap_or(Tone::Plain),
            format!("{}: {rows}", self.title),
        )
    }
}

/// Names tend to differ at their ends, so the middle goes.
fn shortened(name: &str, width: usize) -> String {
    if name.len() <= width {
        return name.to_owned();
    }
    let kept = width.saturating_sub(1);
    format!(
        "{}~{}",
        &name[..kept / 2],
        &name[name.len() - kept.div_ceil(2)..]
    )
}

/// The whole dashboard, once.
pub fn report(history: &History) -> String {
    let mut lines = vec![
        panels::headline(history).1,
        format!(
            "{}  {}",
            panels::requests(history),
            panels::latency(history)
        ),
    ];
    let all = [
        panels::statuses,
        panels::routes,
        panels::blocks,
        panels::gates,
        panels::cache,
        panels::upstreams,
        panels::nodes,
    ];
    for panel in all.map(|panel| panel(history)) {
        let mut rows = panel.lines(78, 22).into_iter().map(|(_, line)| line);
        let titles = rows.next().unwrap_or_default();
        let room = titles.len().saturating_sub(panel.title.len() + GAP);
        lines.push(
            format!("\n{}  {:>room$}", panel.title, titles.trim())
                .trim_end()
                .to_owned(),
        );
        lines.extend(rows);
    }
    let latest = panels::latest(history);
    if !latest.rows.is_empty() {
        lines.push(format!("\n{}", latest.title));
        lines.extend(latest.rows.into_iter().flat_map(|(_, cells)| cells));
    }
    lines.join("\n")
}
