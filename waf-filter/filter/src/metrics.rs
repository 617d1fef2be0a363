//! The filter's metrics.

redan_filter_api::families! {
    REQUESTS = "redan_waf_requests_total" by "profile";
    EVENTS = "redan_waf_events_total" by "profile", "action";
    RULE_MATCHES = "redan_waf_rule_matches_total" by "profile", "rule";
    RULE_EVENTS = "redan_waf_rule_events_total" by "profile", "rule", "action";
    ANOMALY_SCORES = "redan_waf_anomaly_scores_total" by "profile", "band";
    UNJUDGED = "redan_waf_unjudged_total" by "reason";
    COMPARED = "redan_waf_compared_total" by "blocked_by";
    POLICY_VERSION = "redan_waf_policy_version";
}
