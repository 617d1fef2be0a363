//! The profile keys that set the CRS's variables.

use super::load::{Item, RuleList};
use super::syntax::ActionWords;
use crate::Profile;

/// Each key, with the variables of CRS 4 and CRS 3 that take its value.
fn all(profile: &Profile) -> [(&'static str, &'static [&'static str], Option<u32>); 4] {
    [
        (
            "paranoia_level",
            &["blocking_paranoia_level", "paranoia_level"],
            profile.paranoia_level,
        ),
        (
            "detection_paranoia_level",
            &["detection_paranoia_level", "executing_paranoia_level"],
            profile.detection_paranoia_level,
        ),
        (
            "inbound_anomaly_threshold",
            &["inbound_anomaly_score_threshold"],
            profile.inbound_anomaly_threshold,
        ),
        (
            "outbound_anomaly_threshold",
            &["outbound_anomaly_score_threshold"],
            profile.outbound_anomaly_threshold,
        ),
    ]
}

/// The keys that are set, with their variables.
pub fn keys(profile: &Profile) -> impl Iterator<Item = (&'static str, &'static [&'static str])> {
    all(profile)
        .into_iter()
        .filter_map(|(key, names, value)| value.map(|_| (key, names)))
}

fn variables(profile: &Profile) -> Vec<(&'static str, u32)> {
    let [blocking, mut detection, inbound, outbound] = all(profile);
    detection.2 = detection.2.or(blocking.2);
    let set = [blocking, detection, inbound, outbound].into_iter();
    let set = set.filter_map(|(_, names, value)| Some((names, value?)));
    set.flat_map(|(names, value)| names.iter().map(move |&name| (name, value)))
        .collect()
}

/// A rule to run before all others. No rule file can have its id.
pub fn first_rule(profile: &Profile) -> Option<String> {
    let actions: String = variables(profile)
        .iter()
        .map(|(name, value)| format!(",setvar:tx.{name}={value}"))
        .collect();
    (!actions.is_empty()).then(|| format!("SecAction id:{},phase:1,pass,nolog{actions}", u64::MAX))
}

/// Lets the keys win over `crs-setup.conf`. Rules that set a variable for some requests still do.
pub fn override_setup(profile: &Profile, loaded: &mut RuleList) {
    let variables = variables(profile);
    let is_overridden = |action: &ActionWords| {
        let assigned = action
            .value
            .as_ref()
            .and_then(|value| value.text().split('=').next());
        let name = assigned.unwrap_or_default().trim().to_ascii_lowercase();
        action.name.is("setvar")
            && variables
                .iter()
                .any(|(own, _)| name.strip_prefix("tx.") == Some(own))
    };
    for item in &mut loaded.items {
        if let Item::Rule(rule) = item
            && rule.head.test.is_none()
            && rule.id != u64::MAX
        {
            rule.head.actions.retain(|action| !is_overridden(action));
        }
    }
}
