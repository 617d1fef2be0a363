//! What a challenge needs from the rest of the file.

use redan_compiler::{Condition, CustomAction, CustomRule};

use crate::diagnostic::{Fault, at};
use crate::key_path::KeyPath;
use crate::schema;

/// The rule that `challenge_above` adds to each profile.
const RULE: &str = "reputation";

pub(super) fn is_used(file: &schema::File) -> bool {
    file.waf_profile.values().any(|own| own.has_challenge())
}

/// For the cache to strip, or no visitor would be anonymous.
pub(super) fn cookie(file: &schema::File) -> Option<String> {
    is_used(file).then(|| redan_challenge::COOKIE.to_owned())
}

/// Adds that rule to the WAF's profiles, and that cookie to the cache's.
pub(super) fn complete(file: &mut schema::File) -> Result<(), Fault> {
    let reputation = file.reputation.as_ref();
    // Nodes are told of no score above 1000.
    let limit = reputation.and_then(|own| own.challenge_above);
    let limit = KeyPath(at!["reputation"]).between("challenge_above", limit, 0..=999)?;
    if limit
        .zip(reputation.and_then(|own| own.ban_above))
        .is_some_and(|(own, ban)| own >= ban)
    {
        let message = "this must be below `ban_above`, or clients are banned first";
        return Err(Fault::new(at!["reputation", "challenge_above"], message));
    }
    for (name, profile) in file.waf_profile.iter_mut().filter(|_| limit.is_some()) {
        let mut names = profile.custom_rules.iter().map(|rule| rule.name.trim());
        if let Some(index) = names.position(|own| own.eq_ignore_ascii_case(RULE)) {
            let place = at!["waf_profile", name.as_str(), "custom_rules", index, "name"];
            return Err(Fault::new(
                place,
                "`challenge_above` adds a rule of this name; choose another",
            ));
        }
        profile.custom_rules.push(CustomRule {
            name: RULE.to_owned(),
            when: Some(Condition {
                reputation_above: limit,
                ..Condition::default()
            }),
            unless: None,
            action: CustomAction::Challenge,
            rules: Vec::new(),
            status: None,
        });
    }
    let cookie = cookie(file);
    for profile in file.cache_profile.values_mut() {
        profile.strip_cookies.extend(cookie.clone());
    }
    Ok(())
}
