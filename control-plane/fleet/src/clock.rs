//! The wall clock, in seconds since the Unix epoch. Replicas and nodes must agree on it.

use std::time::SystemTime;

use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

pub fn now() -> u64 {
    exact() as u64
}

pub fn exact() -> f64 {
    (SystemTime::UNIX_EPOCH.elapsed()).map_or(0.0, |time| time.as_secs_f64())
}

/// Such as `2027-01-31T09:30:00Z`.
pub fn date(seconds: u64) -> String {
    let time = OffsetDateTime::from_unix_timestamp(seconds.try_into().unwrap_or(i64::MAX));
    (time.ok().and_then(|time| time.format(&Rfc3339).ok())).unwrap_or_else(|| seconds.to_string())
}

pub fn roughly(seconds: u64) -> String {
    let units = [(86_400, "days"), (3600, "hours"), (60, "minutes")];
    let fitting = units.into_iter().find(|(length, _)| seconds >= 2 * length);
    let (length, unit) = fitting.unwrap_or((1, "s"));
    format!("{} {unit}", seconds / length)
}
