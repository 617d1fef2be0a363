//! Events as one page, in groups by rule and field, each with its exclusion.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use redan_config::text::{counted, number, visible};

use crate::page::{Counts, Timeline, bars, charts, document, escaped, moment, section};
use crate::recording::Event;
use crate::simulator::{GatewayModel, exclusion_toml, exclusion_yaml, field_pattern};
use crate::tune::{self, Breadth};

const MAX_GROUPS: usize = 100;
const EXAMPLES: usize = 3;

/// The profile, the rule and the field.
type Key<'a> = (&'a str, &'a str, String);

/// `events` are in order of time.
pub fn page(events: &[Event], gateway: &GatewayModel) -> String {
    let mut groups = BTreeMap::<Key<'_>, Vec<&Event>>::new();
    let (mut timeline, mut by_rule, mut by_field) =
        (Timeline::default(), Counts::default(), Counts::default());
    let mut by_client = Counts::default();
    for event in events {
        timeline.add(
            (event.time_ms / 1000) as i64,
            event.verdict().is_objection(),
        );
        let keys = BTreeSet::from_iter(keys_of(event, gateway));
        let rules = BTreeSet::from_iter(keys.iter().map(|(_, rule, _)| visible(rule)));
        let fields = BTreeSet::from_iter(keys.iter().map(|(.., field)| visible(field)));
        rules.iter().for_each(|rule| by_rule.add(rule));
        (fields.iter().filter(|field| !field.is_empty())).for_each(|field| by_field.add(field));
        event
            .client
            .iter()
            .for_each(|client| by_client.add(&client.to_string()));
        keys.into_iter()
            .for_each(|key| groups.entry(key).or_default().push(event));
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, members)| Reverse(members.len()));
    let shown = groups.iter().take(MAX_GROUPS);
    let mut details = String::from_iter(shown.map(|(key, members)| group(key, members, gateway)));
    if groups.len() > MAX_GROUPS {
        let more = counted((groups.len() - MAX_GROUPS) as u64, "smaller group");
        details +=
            &format!("<p class=faint>And {more}. Choose among them with --rule or --field.</p>");
    }
    let nothing = |_: &str| String::new();
    let body = [
        format!(
            "<h1>{}</h1><p class=faint>Under <code>{}</code>. Add an exclusion only for requests \
             that you know to be harmless.</p>",
            counted(events.len() as u64, "WAF event"),
            escaped(gateway.path.display())
        ),
        tiles(events),
        charts(&timeline, "Events"),
        section("By rule", bars(&by_rule, "block", &nothing)),
        section("By field", bars(&by_field, "shadow", &nothing)),
        section("By client", bars(&by_client, "refuse", &nothing)),
        section("By rule and field", details),
    ];
    document("Redan events", &body)
}

fn keys_of<'a>(event: &'a Event, gateway: &GatewayModel) -> impl Iterator<Item = Key<'a>> {
    let all = event.matches.iter();
    let detecting = all.filter(|found| !gateway.keeps_score(&event.profile, &found.rule));
    detecting.map(|found| (&*event.profile, &*found.rule, pattern_of(&found.field)))
}

fn pattern_of(field: &str) -> String {
    if field.is_empty() {
        String::new()
    } else {
        field_pattern(field)
    }
}

fn tiles(events: &[Event]) -> String {
    let kinds = [
        ("block", "block", "blocked"),
        ("challenge", "shadow", "challenged"),
        ("shadow", "shadow", "flagged in shadow mode"),
        ("allow", "pass", "only logged"),
    ];
    let has_challenges = events.iter().any(|event| event.action == "challenge");
    let kinds = kinds
        .into_iter()
        .filter(|kind| kind.0 != "challenge" || has_challenges);
    let tiles = kinds.map(|(action, class, label)| {
        let count = events.iter().filter(|event| event.action == action).count();
        format!(
            "<div class=\"tile {class}\"><b>{}</b>{label}</div>",
            number(count as u64)
        )
    });
    format!("<div class=tiles>{}</div>", String::from_iter(tiles))
}

fn group((profile, rule, field): &Key<'_>, members: &[&Event], gateway: &GatewayModel) -> String {
    // Each event, as if it had this group's match alone.
    let own = Vec::from_iter(members.iter().map(|&event| {
        let mut all = event.matches.iter();
        let found = all.find(|found| found.rule == *rule && pattern_of(&found.field) == *field);
        event.with_matches(Vec::from_iter(found.cloned()))
    }));
    let clients = BTreeSet::from_iter(own.iter().filter_map(|event| event.client));
    let described = gateway
        .source(profile, rule)
        .and_then(|source| source.description.clone());
    let logged = own.iter().flat_map(|event| &event.matches).next();
    let message = described.or(logged.map(|found| visible(&found.message)));
    let rows = own.iter().rev().take(EXAMPLES).map(|event| {
        let detail = event.matches.first().map(|found| visible(&found.detail));
        format!(
            "<tr><td class=faint>{}<td><code>{}</code><br><span class=faint>{}</span><td><code>{}</code>",
            moment((event.time_ms / 1000) as i64),
            escaped(event.request()),
            escaped(visible(&event.request_id)),
            escaped(format!("{:.200}", detail.unwrap_or_default())),
        )
    });
    let place =
        (!field.is_empty()).then(|| format!(" in <code>{}</code>", escaped(visible(field))));
    format!(
        "<h3><code>{}</code>{} <span class=faint>{} from {}</span></h3><p class=faint>{}</p>\
         <table class=examples>{}</table>{}",
        escaped(visible(rule)),
        place.unwrap_or_default(),
        counted(own.len() as u64, "event"),
        counted(clients.len() as u64, "client"),
        escaped(message.unwrap_or_default()),
        String::from_iter(rows),
        remedy(&own, gateway),
    )
}

fn remedy(events: &[Event], gateway: &GatewayModel) -> String {
    let advice = tune::of_events(gateway, events, Breadth::Rule);
    let exclusions = advice.proposals.iter().map(|proposal| {
        let warnings = proposal
            .warnings
            .iter()
            .map(|text| format!("# Warning: {text}.\n"));
        let write = if gateway.is_cluster {
            exclusion_yaml
        } else {
            exclusion_toml
        };
        let text = write(&proposal.profile, &proposal.exclusion);
        format!(
            "<pre>{}</pre>",
            escaped(String::from_iter(warnings) + &text)
        )
    });
    let obstacles = (advice.obstacles.keys())
        .map(|obstacle| format!("<p>No exclusion helps: {}.</p>", escaped(obstacle)));
    exclusions.chain(obstacles).collect()
}
