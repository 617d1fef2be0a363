//! A report for the terminal.

use std::fmt;

use redan_config::text::{counted, number, printable};

use super::report::{Report, share};
use crate::Verdict;
use crate::page::Counts;
use crate::terminal::{BAD, DOUBTFUL, FAINT, GOOD, STRONG, paint};

const ROWS: usize = 10;

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{}",
            paint(
                STRONG,
                format!(
                    "{} through {}",
                    counted(self.requests, "request"),
                    self.policy
                )
            )
        )?;
        for (verdict, style, label) in [
            (Verdict::Pass, GOOD, "pass"),
            (Verdict::Block, BAD, "blocked"),
            (Verdict::Challenge, DOUBTFUL, "challenged"),
            (
                Verdict::Shadow,
                DOUBTFUL,
                "would be blocked, but are in shadow mode",
            ),
            (Verdict::Refuse, DOUBTFUL, "refused before the WAF"),
        ] {
            let count = self.count(verdict);
            if count > 0 || matches!(verdict, Verdict::Pass | Verdict::Block) {
                writeln!(
                    f,
                    "{:>11}  {} ({})",
                    number(count),
                    paint(style, label),
                    share(count, self.requests)
                )?;
            }
        }
        let message = |rule: &str| self.message(rule).to_owned();
        let of_route = |route: &str| {
            let all = self.requests_by_route.get(route);
            format!(
                "{} of {}",
                share(self.blocked_by_route.get(route), all),
                number(all)
            )
        };
        table(f, "Blocked, by rule", &self.blocked_by_rule, &message)?;
        table(f, "Blocked, by route", &self.blocked_by_route, &of_route)?;
        table(f, "Blocked, by field", &self.blocked_by_field, &|_| {
            String::new()
        })?;
        table(
            f,
            "Logged but passing, by rule",
            &self.logged_by_rule,
            &message,
        )?;
        table(f, "Refused, by reason", &self.refused_by_reason, &|_| {
            String::new()
        })?;
        let title = paint(STRONG, "Anomaly scores of those that pass");
        list(f, title, self.anomaly.lines())?;
        match &self.against {
            Some(old) => self.write_changes(f, old)?,
            None => self.write_examples(f)?,
        }
        list(
            f,
            paint(STRONG, "What the recording lacked"),
            self.caveats(),
        )?;
        let title = format!("Unreadable: {}", number(self.unreadable.count));
        list(f, paint(DOUBTFUL, title), self.unreadable.lines().collect())
    }
}

impl Report {
    fn write_examples(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ranked = self.blocked_by_rule.ranked().into_iter().take(ROWS);
        let lines = ranked.filter_map(|(rule, _)| {
            let example = self.rules.get(rule)?.examples.first()?;
            Some(format!(
                "{rule}  {}  {}  {}",
                example.request,
                example.field,
                paint(FAINT, &example.place)
            ))
        });
        list(
            f,
            paint(STRONG, "The first request of each rule"),
            lines.collect(),
        )
    }

    fn write_changes(&self, f: &mut fmt::Formatter<'_>, old: &str) -> fmt::Result {
        if self.changes.is_empty() {
            writeln!(
                f,
                "\n{}",
                paint(GOOD, format!("No verdict differs from that of {old}."))
            )?;
        }
        for change in &self.changes {
            let title = format!(
                "Against {old}: {} {}",
                number(change.requests),
                change.title()
            );
            table(f, &title, &change.by_cause, &|rule| {
                self.message(rule).to_owned()
            })?;
            for example in &change.examples {
                writeln!(
                    f,
                    "{:>11}  {}  {}  {}",
                    "such as",
                    example.request,
                    example.field,
                    paint(FAINT, &example.place)
                )?;
            }
        }
        table(f, "Under another profile", &self.profile_changes, &|_| {
            String::new()
        })
    }
}

fn table(
    f: &mut fmt::Formatter<'_>,
    title: &str,
    counts: &Counts,
    note: &dyn Fn(&str) -> String,
) -> fmt::Result {
    let rows = counts.ranked();
    if rows.is_empty() {
        return Ok(());
    }
    writeln!(f, "\n{}", paint(STRONG, title))?;
    let width = rows
        .iter()
        .take(ROWS)
        .map(|(name, _)| name.len())
        .max()
        .unwrap_or_default();
    for (name, count) in rows.iter().take(ROWS) {
        match (printable(name), note(name)) {
            (name, note) if note.is_empty() => writeln!(f, "{:>11}  {name}", number(*count))?,
            (name, note) => writeln!(
                f,
                "{:>11}  {name:width$}  {}",
                number(*count),
                paint(FAINT, note)
            )?,
        }
    }
    match rows.len().saturating_sub(ROWS) {
        0 => Ok(()),
        more => writeln!(f, "{:>11}  and {more} more, which --json lists", ""),
    }
}

fn list(f: &mut fmt::Formatter<'_>, title: String, lines: Vec<String>) -> fmt::Result {
    if !lines.is_empty() {
        writeln!(f, "\n{title}")?;
    }
    lines.iter().try_for_each(|line| writeln!(f, "  {line}"))
}
