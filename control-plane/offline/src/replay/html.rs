//! A report as one page. It has no script and loads nothing, so it is safe to pass around.

use std::fmt::Display;

use redan_config::text::{counted, number};
use time::OffsetDateTime;
use time::macros::format_description;

use super::counts::Counts;
use super::report::{Example, Report, share};
use super::timeline::{Interval, Timeline};
use crate::Verdict;

const ROWS: usize = 20;

fn escaped(text: impl Display) -> String {
    let text = text.to_string().replace('&', "&amp;");
    text.replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

impl Report {
    pub fn html(&self) -> String {
        let against =
            (self.against.as_ref()).map(|old| format!(", against <code>{}</code>", escaped(old)));
        let message = |rule: &str| self.message(rule).to_owned();
        let of_route = |route: &str| {
            let all = self.requests_by_route.get(route);
            format!(
                "{} of its {}",
                share(self.blocked_by_route.get(route), all),
                counted(all, "request")
            )
        };
        let nothing = |_: &str| String::new();
        let examples = self
            .blocked_by_rule
            .ranked()
            .into_iter()
            .take(ROWS)
            .flat_map(|(rule, _)| {
                let examples = self
                    .rules
                    .get(rule)
                    .into_iter()
                    .flat_map(|facts| &facts.examples);
                examples.map(move |example| (rule, example))
            });
        let body = [
            format!(
                "<h1>Replay of {}</h1><p class=faint>Through <code>{}</code>{}</p>",
                counted(self.requests, "request"),
                escaped(&self.policy),
                against.unwrap_or_default()
            ),
            self.tiles(),
            list("What the recording lacked", self.caveats()),
            list(
                &format!("Unreadable: {}", number(self.unreadable.count)),
                self.unreadable.lines().collect(),
            ),
            self.changes_section(),
            charts(&self.timeline),
            section(
                "Blocked, by rule",
                bars(&self.blocked_by_rule, "block", &message),
            ),
            section(
                "Blocked, by route",
                bars(&self.blocked_by_route, "block", &of_route),
            ),
            section(
                "Blocked, by field",
                bars(&self.blocked_by_field, "block", &nothing),
            ),
            section(
                "Logged but passing, by rule",
                bars(&self.logged_by_rule, "shadow", &message),
            ),
            section(
                "Refused before the WAF",
                bars(&self.refused_by_reason, "refuse", &nothing),
            ),
            section("The first requests of each rule", example_table(examples)),
        ];
        format!(
            "<!doctype html>\n<html lang=en><meta charset=utf-8>\n\
             <meta name=viewport content=\"width=device-width, initial-scale=1\">\n\
             <meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
             <title>Redan replay</title>\n<style>\n{}</style>\n<main>\n{}\n</main></html>\n",
            include_str!("page.css"),
            body.join("\n")
        )
    }

    fn tiles(&self) -> String {
        let tiles = [
            (Verdict::Pass, "pass"),
            (Verdict::Block, "blocked"),
            (Verdict::Shadow, "flagged in shadow mode"),
            (Verdict::Refuse, "refused before the WAF"),
        ];
        let tiles = tiles.map(|(verdict, label)| {
            let (count, class) = (self.count(verdict), verdict.name());
            let share = escaped(share(count, self.requests));
            format!("<div class=\"tile {class}\"><b>{}</b>{label}<span class=faint>{share}</span></div>", number(count))
        });
        format!("<div class=tiles>{}</div>", tiles.concat())
    }

    fn changes_section(&self) -> String {
        if self.against.is_none() {
            return String::new();
        }
        let mut html = String::new();
        for change in &self.changes {
            html += &format!("<h3>{} {}</h3>", number(change.requests), change.title());
            html += &bars(&change.by_cause, change.to.name(), &|rule| {
                self.message(rule).to_owned()
            });
            html += &example_table(change.examples.iter().map(|example| ("", example)));
        }
        if self.changes.is_empty() {
            html += "<p>No verdict differs.</p>";
        }
        let moved = bars(&self.profile_changes, "refuse", &|_| String::new());
        if !moved.is_empty() {
            html += &format!("<h3>Under another profile</h3>{moved}");
        }
        section("What changes", html)
    }
}

fn section(title: &str, content: String) -> String {
    match content.is_empty() {
        true => content,
        false => format!("<section><h2>{}</h2>{content}</section>", escaped(title)),
    }
}

fn list(title: &str, lines: Vec<String>) -> String {
    let items: String = lines
        .iter()
        .map(|line| format!("<li>{}</li>", escaped(line)))
        .collect();
    section(
        title,
        if items.is_empty() {
            items
        } else {
            format!("<ul>{items}</ul>")
        },
    )
}

fn bars(counts: &Counts, class: &str, note: &dyn Fn(&str) -> String) -> String {
    let rows = counts.ranked();
    let Some(&(_, most)) = rows.first() else {
        return String::new();
    };
    let mut html = format!("<table class=\"bars {class}\">");
    for (name, count) in rows.iter().take(ROWS) {
        html += &format!(
            "<tr><th><code>{}</code> <span class=faint>{}</span><td class=count>{}\
             <td class=track><div style=\"width:{:.1}%\"></div>",
            escaped(name),
            escaped(note(name)),
            number(*count),
            100.0 * *count as f64 / most as f64
        );
    }
    if rows.len() > ROWS {
        html += &format!(
            "<tr><th class=faint colspan=3>and {} more",
            rows.len() - ROWS
        );
    }
    html + "</table>"
}

fn example_table<'a>(examples: impl Iterator<Item = (&'a str, &'a Example)>) -> String {
    let rows = examples.map(|(rule, Example { place, request, field, detail })| {
        let [rule, place, request, field, detail] = [rule, place, request, field, detail].map(escaped);
        format!(
            "<tr><td><code>{rule}</code><td><code>{request}</code><br><span class=faint>{place}</span>\
             <td><code>{field}</code><br><span class=faint>{detail}</span>"
        )
    });
    let rows: String = rows.collect();
    if rows.is_empty() {
        rows
    } else {
        format!("<table class=examples>{rows}</table>")
    }
}

/// Two charts, since blocks are too few to show beside all requests.
fn charts(timeline: &Timeline) -> String {
    let Some((start, end)) = timeline.span().filter(|_| timeline.steps.len() > 1) else {
        return String::new();
    };
    let chart = |title: &str, class: &str, value: fn(&Interval) -> u64| {
        let most = timeline.steps.values().map(value).max().unwrap_or_default();
        let columns = timeline.steps.iter().filter(|(_, step)| value(step) > 0).map(|(time, step)| {
            let height = (100.0 * value(step) as f64 / most as f64).max(1.5);
            format!(
                "<rect x=\"{}.1\" y=\"{:.1}\" width=\"0.8\" height=\"{height:.1}\"><title>{}: {}</title></rect>",
                (time - start) / timeline.step_secs,
                100.0 - height,
                moment(*time),
                number(value(step))
            )
        });
        format!(
            "<h3>{title} <span class=faint>per {}; the highest bar is {}</span></h3>\
             <svg class={class} role=img aria-label=\"{title} over time\" viewBox=\"0 0 {} 100\" \
             preserveAspectRatio=none>{}</svg>",
            duration(timeline.step_secs),
            number(most),
            (end - start) / timeline.step_secs,
            columns.collect::<String>()
        )
    };
    let axis = format!(
        "<div class=\"axis faint\"><span>{}</span><span>{}</span></div>",
        moment(start),
        moment(end)
    );
    let both = chart("Requests", "refuse", |step| step.requests)
        + &chart("Blocked or flagged", "block", |step| step.blocked);
    section("Over time", both + &axis)
}

fn moment(seconds: i64) -> String {
    let format = format_description!("[year]-[month]-[day] [hour]:[minute]:[second] UTC");
    let time = OffsetDateTime::from_unix_timestamp(seconds).ok();
    time.and_then(|time| time.format(format).ok())
        .unwrap_or_default()
}

fn duration(seconds: i64) -> String {
    let units = [(24 * 3600, "day"), (3600, "hour"), (60, "minute")];
    let (length, unit) = units
        .into_iter()
        .find(|(length, _)| seconds >= *length)
        .unwrap_or((1, "second"));
    if seconds == length {
        unit.to_owned()
    } else {
        counted((seconds / length) as u64, unit)
    }
}
