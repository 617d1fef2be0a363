# `metric_relabel_configs` for proxies whose bootstrap Redan cannot extend, such as Envoy Gateway's.
# There, Envoy writes a metric's labels into its name, with `_` for `-`.
- {source_labels: [__name__], regex: "(redan_waf_(?:rule_)?events_total_.+)_action_([a-z]+)", target_label: action, replacement: "$2"}
- {source_labels: [__name__], regex: "(redan_waf_(?:rule_)?events_total_.+)_action_([a-z]+)", target_label: __name__, replacement: "$1"}
- {source_labels: [__name__], regex: "(redan_waf_rule_[a-z]+_total_profile_.+)_rule_(.+)", target_label: rule, replacement: "$2"}
- {source_labels: [__name__], regex: "(redan_waf_rule_[a-z]+_total_profile_.+)_rule_(.+)", target_label: __name__, replacement: "$1"}
- {source_labels: [__name__], regex: "(redan_waf_anomaly_scores_total_.+)_band_([0-9]+)", target_label: band, replacement: "$2"}
- {source_labels: [__name__], regex: "(redan_waf_anomaly_scores_total_.+)_band_([0-9]+)", target_label: __name__, replacement: "$1"}
- {source_labels: [__name__], regex: "(redan_waf_[a-z_]+?_total)_profile_(.+)", target_label: profile, replacement: "$2"}
- {source_labels: [__name__], regex: "(redan_waf_[a-z_]+?_total)_profile_(.+)", target_label: __name__, replacement: "$1"}
- {source_labels: [__name__], regex: "(redan_[a-z_]+_total)_reason_(.+)", target_label: reason, replacement: "$2"}
- {source_labels: [__name__], regex: "(redan_[a-z_]+_total)_reason_(.+)", target_label: __name__, replacement: "$1"}
- {source_labels: [__name__], regex: "(redan_cache_requests_total)_outcome_(.+)", target_label: outcome, replacement: "$2"}
- {source_labels: [__name__], regex: "(redan_cache_requests_total)_outcome_(.+)", target_label: __name__, replacement: "$1"}
- {source_labels: [__name__], regex: "(redan_waf_compared_total)_blocked_by_(.+)", target_label: blocked_by, replacement: "$2"}
- {source_labels: [__name__], regex: "(redan_waf_compared_total)_blocked_by_(.+)", target_label: __name__, replacement: "$1"}
