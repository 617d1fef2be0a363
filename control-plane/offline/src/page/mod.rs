//! The parts of a report's page. It has no script and loads nothing, so it is safe to pass around.

mod counts;
mod timeline;

use std::fmt::Display;

use redan_config::text::{counted, number};
use time::OffsetDateTime;
use time::macros::format_description;

pub use counts::Counts;
use timeline::Interval;
pub use timeline::Timeline;

pub const ROWS: usize = 20;

pub fn document(title: &str, body: &[String]) -> String {
    format!(
        "<!doctype html>\n<html lang=en><meta charset=utf-8>\n\
         <meta name=viewport content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>{title}</title>\n<style>\n{}</style>\n<main>\n{}\n</main></html>\n",
        include_str!("page.css"),
        body.join("\n")
    )
}

pub fn escaped(text: impl Display) -> String {
    let text = text.to_string().replace('&', "&amp;");
    text.replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

pub fn section(title: &str, content: String) -> String {
    match content.is_empty() {
        true => content,
        false => format!("<section><h2>{}</h2>{content}</section>", escaped(title)),
    }
}

pub fn bars(counts: &Counts, class: &str, note: &dyn Fn(&str) -> String) -> String {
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

/// Two charts, since blocks are too few to show beside all requests.
pub fn charts(timeline: &Timeline, all: &str) -> String {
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
    let both = chart(all, "refuse", |step| step.requests)
        + &chart("Blocked or flagged", "block", |step| step.blocked);
    section("Over time", both + &axis)
}

pub fn moment(seconds: i64) -> String {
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
