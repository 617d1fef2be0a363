//! Merges a route's policy into its Gateway's, and finds where it would loosen that.

use serde_json::{Map, Value, json};

use crate::Kind;
use crate::schema::camel_case;

type Keys = Map<String, Value>;

/// Which changes of a key keep a baseline at least as strict as it was.
#[derive(Clone, Copy)]
enum Safe {
    Any,
    /// Higher numbers, and `true`.
    Higher,
    Lower,
    /// A later one of these words.
    Later(&'static [&'static str]),
    /// Some of the baseline's items, which they replace.
    Subset,
    /// Further items.
    Adding,
    /// None, so further items loosen it too.
    Nothing,
}

fn safe(path: &str) -> Safe {
    match path {
        "block_status" | "crs" | "collapse_timeout_secs" => Safe::Any,
        "enabled"
        | "paranoia_level"
        | "detection_paranoia_level"
        | "inspect_body_mb"
        | "challenge_bits"
        | "entropy_check"
        | "strict_age" => Safe::Higher,
        "shadow"
        | "inbound_anomaly_threshold"
        | "outbound_anomaly_threshold"
        | "max_body_mb"
        | "max_fields"
        | "max_json_depth"
        | "max_json_string_kb"
        | "max_expansion_ratio"
        | "challenge_secs"
        | "entropy_threshold"
        | "default_ttl_secs"
        | "max_ttl_secs"
        | "heuristic_percent"
        | "stale_while_revalidate_secs"
        | "stale_if_error_secs"
        | "stale_if_unreachable_secs"
        | "max_object_kb"
        | "max_variants"
        | "ignore_client_refresh"
        | "store_errors"
        | "key.sort_query" => Safe::Lower,
        "mode" => Safe::Later(&["off", "balanced", "aggressive"]),
        "on_malformed_body" | "on_unknown_encoding" | "on_overload" => {
            Safe::Later(&["allow", "block"])
        }
        "content_types" => Safe::Subset,
        "deny_patterns" | "custom_rules" | "key.headers" | "key.cookies" => Safe::Adding,
        _ if path.starts_with("bypass.") => Safe::Adding,
        _ => Safe::Nothing,
    }
}

pub struct Merged {
    pub settings: Keys,
    /// The keys that would loosen the baseline without its leave. `settings` lacks their values.
    pub forbidden: Vec<String>,
}

pub fn merge(kind: Kind, (baseline, may_loosen): (&Keys, &[String]), own: &Keys) -> Merged {
    let mut settings = baseline.clone();
    // A route's policy is on unless it says otherwise, and a baseline that is off has nothing to loosen.
    let is_off = settings.remove("enabled") == Some(json!(false));
    let bounds = bounds(kind, &settings);
    let mut merger = Merger {
        is_allowed: &|name| is_off || may_loosen.iter().any(|own| own == name || own == "*"),
        forbidden: Vec::new(),
        is_bound_by_omission: kind == Kind::Waf,
    };
    merger.merge(&mut settings, own, &bounds, "");
    Merged {
        settings,
        forbidden: merger.forbidden,
    }
}

/// What the baseline amounts to. A cache's binds only by what it says.
fn bounds(kind: Kind, baseline: &Keys) -> Keys {
    let mut bounds = Keys::new();
    if kind == Kind::Waf {
        let profile = redan_compiler::Profile::default();
        let (mut defaults, challenge) = (json!(profile), profile.challenge());
        (defaults["challenge_bits"], defaults["challenge_secs"]) =
            (json!(challenge.bits), json!(challenge.secs));
        (defaults["enabled"], defaults["shadow"]) = (json!(true), json!(false));
        defaults["max_json_string_kb"] = json!(f64::MAX);
        // SecLang can set these too, to values that only the rules know.
        if !baseline.contains_key("rules") {
            let (inbound, outbound) = match baseline.contains_key("crs") {
                true => (5, 4),
                false => (u32::MAX, u32::MAX),
            };
            defaults["inbound_anomaly_threshold"] = json!(inbound);
            defaults["outbound_anomaly_threshold"] = json!(outbound);
            defaults["paranoia_level"] = json!(1);
            defaults["detection_paranoia_level"] = json!(1);
        }
        bounds = defaults.as_object().cloned().unwrap_or_default();
    }
    bounds.extend(baseline.clone());
    bounds
}

struct Merger<'a> {
    is_allowed: &'a dyn Fn(&str) -> bool,
    forbidden: Vec<String>,
    /// Whether the baseline also forbids what it does not mention.
    is_bound_by_omission: bool,
}

impl Merger<'_> {
    fn merge(&mut self, settings: &mut Keys, own: &Keys, bounds: &Keys, table: &str) {
        for (key, value) in own {
            let (path, bound) = (format!("{table}{key}"), bounds.get(key));
            if let Value::Object(inner) = value {
                let mut merged = settings
                    .get(key)
                    .and_then(Value::as_object)
                    .cloned()
                    .unwrap_or_default();
                let bounds = bound
                    .and_then(Value::as_object)
                    .cloned()
                    .unwrap_or_default();
                self.merge(&mut merged, inner, &bounds, &format!("{path}."));
                settings.insert(key.clone(), merged.into());
                continue;
            }
            let mut value = value.clone();
            let name = camel_case(path.split('.').next().unwrap_or_default());
            if !(self.is_allowed)(&name) && self.loosens(&path, &value, bound) {
                self.forbidden.push(name);
                match &mut value {
                    Value::Array(rules) if path == "custom_rules" => {
                        rules.retain(|rule| !skips(rule))
                    }
                    _ => continue,
                }
            }
            if let (Value::Array(items), Some(Value::Array(earlier))) =
                (&mut value, settings.get(key))
                && !matches!(&*path, "content_types" | "key.keep_query")
            {
                // SecLang goes by its order. Elsewhere, a message counts the route's own items.
                let place = if path == "rules" { 0 } else { items.len() };
                items.splice(place..place, earlier.iter().cloned());
            }
            settings.insert(key.clone(), value);
        }
    }

    fn loosens(&self, path: &str, value: &Value, bound: Option<&Value>) -> bool {
        let number = |value: &Value| {
            value
                .as_f64()
                .or(value.as_bool().map(|on| u8::from(on).into()))
        };
        let items = |value: &Value| value.as_array().cloned().unwrap_or_default();
        match (safe(path), bound) {
            (Safe::Adding, _) => items(value).iter().any(skips),
            // Even a file that the baseline has, when read again, undoes what came after it.
            _ if path == "rules" => *value != json!([]),
            (Safe::Any, _) | (Safe::Subset, None) => false,
            (_, None) => self.is_bound_by_omission && *value != json!([]),
            (Safe::Higher, Some(bound)) => number(value) < number(bound),
            (Safe::Lower, Some(bound)) => number(value) > number(bound),
            (Safe::Later(words), Some(bound)) => {
                let place = |value: &Value| words.iter().position(|word| value == word);
                place(value) < place(bound)
            }
            (Safe::Nothing, Some(bound)) if path == "key.keep_query" || !value.is_array() => {
                value != bound
            }
            (Safe::Subset | Safe::Nothing, Some(bound)) => {
                let allowed = items(bound);
                items(value).iter().any(|item| !allowed.contains(item))
            }
        }
    }
}

fn skips(custom_rule: &Value) -> bool {
    custom_rule["action"] == "skip"
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(kind: Kind, baseline: Value, leave: &[&str], own: Value) -> (Value, Vec<String>) {
        let leave = Vec::from_iter(leave.iter().map(|key| (*key).to_owned()));
        let merged = merge(
            kind,
            (baseline.as_object().unwrap(), &leave),
            own.as_object().unwrap(),
        );
        (merged.settings.into(), merged.forbidden)
    }

    #[test]
    fn a_route_may_tighten_the_waf_and_loosens_it_only_by_leave() {
        let baseline = json!({"crs": "4", "paranoia_level": 2, "content_types": ["a/b", "c/d"]});
        let rule = |action| json!([{"name": "r", "action": action}]);
        for (key, tighter, looser) in [
            ("enabled", json!(true), json!(false)),
            ("shadow", json!(false), json!(true)),
            ("mode", json!("aggressive"), json!("off")),
            ("paranoia_level", json!(3), json!(1)),
            ("inbound_anomaly_threshold", json!(3), json!(6)),
            ("max_body_mb", json!(0.5), json!(11)),
            ("on_overload", json!("block"), json!("allow")),
            ("content_types", json!(["c/d"]), json!(["c/d", "*"])),
            ("custom_rules", rule("block"), rule("skip")),
            ("exclusions", json!([]), json!([{"rule": "sql"}])),
            ("presets", json!([]), json!(["gitea"])),
            ("rules", json!([]), json!(["a.conf"])),
            ("own_hosts", json!([]), json!(["10.0.0.1"])),
        ] {
            let with =
                |leave, value| merged(Kind::Waf, baseline.clone(), leave, json!({key: value}));
            let (settings, forbidden) = with(&[], &tighter);
            assert_eq!((&settings[key], forbidden), (&tighter, vec![]), "{key}");
            let (settings, forbidden) = with(&["blockStatus"], &looser);
            assert_ne!(settings[key], looser, "{key}");
            assert_eq!(forbidden, [camel_case(key)]);
            let name = camel_case(key);
            for leave in [[&*name], ["*"]] {
                let (settings, forbidden) =
                    merged(Kind::Waf, baseline.clone(), &leave, json!({key: looser}));
                assert_eq!((&settings[key], forbidden), (&looser, vec![]), "{key}");
            }
        }
    }

    #[test]
    fn what_a_baseline_leaves_unsaid_is_no_way_around_it() {
        for (baseline, own) in [
            (json!({}), json!({"inspect_body_mb": 64})),
            (
                json!({"crs": "4", "rules": ["level-3.conf"]}),
                json!({"paranoia_level": 2}),
            ),
            (json!({}), json!({"a_key_of_tomorrow": 1})),
            (json!({"rules": ["@off", "on"]}), json!({"rules": ["@off"]})),
        ] {
            let (settings, forbidden) = merged(Kind::Waf, baseline.clone(), &[], own);
            assert_eq!((settings, forbidden.len()), (baseline, 1));
        }
    }

    #[test]
    fn lists_add_up_and_the_baselines_rules_come_first() {
        let lists = |item| json!({"rules": [item], "deny_patterns": [item]});
        let (settings, _) = merged(Kind::Waf, lists("base"), &["rules"], lists("own"));
        assert_eq!(
            settings,
            json!({"rules": ["base", "own"], "deny_patterns": ["own", "base"]})
        );
    }

    #[test]
    fn a_caches_baseline_binds_by_what_it_says() {
        let baseline = json!({"enabled": true, "max_ttl_secs": 60, "bypass": {"cookies": ["sid"]}});
        let own = json!({"enabled": false, "max_ttl_secs": 61, "default_ttl_secs": 30, "bypass": {"cookies": ["cart"]}});
        let (settings, forbidden) = merged(Kind::Cache, baseline, &[], own);
        let expected = json!({"enabled": false, "max_ttl_secs": 60, "default_ttl_secs": 30, "bypass": {"cookies": ["cart", "sid"]}});
        assert_eq!(
            (settings, forbidden),
            (expected, vec!["maxTtlSecs".to_owned()])
        );
    }

    #[test]
    fn a_baseline_that_is_off_forbids_nothing_and_switches_no_route_off() {
        let (settings, forbidden) = merged(
            Kind::Waf,
            json!({"enabled": false}),
            &[],
            json!({"mode": "off"}),
        );
        assert_eq!((settings, forbidden), (json!({"mode": "off"}), vec![]));
    }
}
