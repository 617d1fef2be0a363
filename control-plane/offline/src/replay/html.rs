//! A report as one page.

use redan_config::text::{counted, number};

use super::report::{Example, Report, share};
use crate::Verdict;
use crate::page::{ROWS, bars, charts, document, escaped, section};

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
            charts(&self.timeline, "Requests"),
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
            list("Anomaly scores of those that pass", self.anomaly.lines()),
            section("The first requests of each rule", example_table(examples)),
        ];
        document("Redan replay", &body)
    }

    fn tiles(&self) -> String {
        let tiles = [
            (Verdict::Pass, "pass"),
            (Verdict::Block, "blocked"),
            (Verdict::Challenge, "challenged"),
            (Verdict::Shadow, "flagged in shadow mode"),
            (Verdict::Refuse, "refused before the WAF"),
        ];
        let tiles = tiles
            .into_iter()
            .filter(|&(verdict, _)| verdict != Verdict::Challenge || self.count(verdict) > 0);
        let tiles = tiles.map(|(verdict, label)| {
            let (count, class) = (self.count(verdict), verdict.name());
            let share = escaped(share(count, self.requests));
            format!("<div class=\"tile {class}\"><b>{}</b>{label}<span class=faint>{share}</span></div>", number(count))
        });
        format!("<div class=tiles>{}</div>", String::from_iter(tiles))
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
