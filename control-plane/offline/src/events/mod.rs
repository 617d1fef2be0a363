//! `redan events`: chooses among audit records, and shows them as lines or as a page.

mod html;

use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use clap::Args;
use ipnet::IpNet;
use redan_config::text::visible;
use redan_engine::wildcard::glob;

use crate::page::moment;
use crate::recording::Event;
use crate::terminal::{BAD, DOUBTFUL, FAINT, paint};
pub use html::page;

/// An event must meet all that is given. Names may have `*`.
#[derive(Args)]
pub struct Filter {
    /// Only with a match of this rule or category
    #[arg(long)]
    rule: Option<String>,
    /// Only with a match in this field, such as query:q or 'json:*'
    #[arg(long)]
    field: Option<String>,
    /// Only from this address or network
    #[arg(long, value_name = "ADDRESS", value_parser = parse_network)]
    client: Option<IpNet>,
    /// Only for this host
    #[arg(long)]
    host: Option<String>,
    /// Only for this path, such as '/api/*'
    #[arg(long)]
    path: Option<String>,
    /// Only on this route
    #[arg(long)]
    route: Option<String>,
    /// Only under this profile
    #[arg(long)]
    profile: Option<String>,
    /// Only with this outcome
    #[arg(long, value_parser = ["block", "challenge", "shadow", "allow"], ignore_case = true)]
    action: Option<String>,
    /// Only from the last 90s, 10m, 2h or 1d
    #[arg(long, value_name = "TIME", value_parser = parse_age)]
    since: Option<Duration>,
}

impl Filter {
    pub fn admits(&self, event: &Event) -> bool {
        let is = |wanted: &Option<String>, text: &str| {
            (wanted.as_ref())
                .is_none_or(|own| glob(&own.trim().to_lowercase(), &text.to_lowercase()))
        };
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let age = now.saturating_sub(Duration::from_millis(event.time_ms));
        let without_port = event.host.rsplit_once(':').map_or("", |(name, _)| name);
        let has_match = event.matches.iter().any(|found| {
            (is(&self.rule, &found.rule) || is(&self.rule, &found.category))
                && is(&self.field, &found.field)
        });
        has_match
            && (is(&self.host, &event.host) || is(&self.host, without_port))
            && is(&self.path, &event.path)
            && is(&self.route, &event.route)
            && is(&self.profile, &event.profile)
            && is(&self.action, &event.action)
            && self.since.is_none_or(|since| age <= since)
            && (self.client).is_none_or(|own| event.client.is_some_and(|ip| own.contains(&ip)))
    }
}

impl Event {
    /// The method, the host and the path, fit for a terminal.
    pub fn request(&self) -> String {
        format!(
            "{:.300}",
            visible(format!("{} {}{}", self.method, self.host, self.path))
        )
    }

    /// Its first rules, and the first field.
    pub fn cause(&self) -> String {
        const SHOWN: usize = 3;
        let mut rules: Vec<&str> = Vec::new();
        for found in &self.matches {
            if !rules.contains(&found.rule.as_str()) {
                rules.push(&found.rule);
            }
        }
        let more = (rules.len() > SHOWN).then(|| format!(" +{}", rules.len() - SHOWN));
        rules.truncate(SHOWN);
        let field = self.matches.iter().find(|found| !found.field.is_empty());
        let field = field.map(|found| format!(" in {}", found.field));
        visible(rules.join(",") + &more.unwrap_or_default() + &field.unwrap_or_default())
    }

    pub fn line(&self) -> String {
        let style = match self.action.as_str() {
            "block" => BAD,
            "challenge" | "shadow" => DOUBTFUL,
            _ => FAINT,
        };
        format!(
            "{}  {}  {}  {}  {}  {}",
            paint(FAINT, moment((self.time_ms / 1000) as i64)),
            visible(&self.request_id),
            paint(style, format!("{:6}", visible(&self.action))),
            self.client
                .map_or("-".to_owned(), |client| client.to_string()),
            self.request(),
            self.cause(),
        )
    }
}

fn parse_network(text: &str) -> Result<IpNet, String> {
    let address = || {
        text.trim()
            .parse::<IpAddr>()
            .map(|ip| ip.to_canonical().into())
    };
    (text.trim().parse().or_else(|_| address()))
        .map_err(|_| "give an address, or a network such as 192.0.2.0/24".to_owned())
}

fn parse_age(text: &str) -> Result<Duration, String> {
    let text = text.trim().to_ascii_lowercase();
    let units = [("s", 1), ("m", 60), ("h", 3600), ("d", 24 * 3600)];
    let secs = units.into_iter().find_map(|(unit, secs)| {
        text.strip_suffix(unit)?
            .parse::<u64>()
            .ok()?
            .checked_mul(secs)
    });
    secs.map(Duration::from_secs)
        .ok_or("write it like 90s, 10m, 2h or 1d".to_owned())
}
