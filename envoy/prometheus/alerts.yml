# Alerts for Redan. RedanDown expects the scrape job to be named `redan`.
groups:
  - name: redan
    rules:
      - alert: RedanDown
        expr: up{job="redan"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus cannot scrape {{ $labels.instance }}."
      - alert: RedanEnvoyDown
        expr: redan_envoy_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The Envoy of {{ $labels.instance }} takes no requests."
      - alert: RedanEnvoyRestarting
        expr: increase(redan_envoy_restarts_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The Envoy of {{ $labels.instance }} ended and was restarted. The log has the cause."
      - alert: RedanEditNotApplied
        expr: redan_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} serves an older configuration. `redan status` says why."
      - alert: RedanNodesOutOfStep
        expr: redan_xds_rejecting_nodes + redan_xds_refused_nodes > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Envoys of {{ $labels.instance }} reject their configuration or get none. `redan status` names them."
      - alert: RedanStoreDown
        expr: redan_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use its store, so bans and global limits fail."
      - alert: RedanPolicyRolledBack
        expr: redan_rollout_rolled_back == 1
        labels: {severity: warning}
        annotations:
          summary: "The WAF policy in the file of {{ $labels.instance }} was rolled back. `redan rollout` says why."
      - alert: RedanManyErrors
        expr: |
          sum by (job, instance, route) (rate(redan_http_requests_total{class="5xx"}[5m]))
            / sum by (job, instance, route) (rate(redan_http_requests_total[5m])) > 0.05
          and sum by (job, instance, route) (rate(redan_http_requests_total[5m])) > 0.1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 5% of the requests to {{ $labels.route }} get a 5xx."
      - alert: RedanSlowResponses
        expr: |
          histogram_quantile(0.99,
            sum by (job, instance, le) (rate(redan_http_latency_seconds_bucket[5m]))) > 2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "1% of the responses of {{ $labels.instance }} take over 2 s to start."
      - alert: RedanUpstreamDown
        expr: redan_upstream_healthy_endpoints == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.upstream }} has no healthy endpoint."
      - alert: RedanUpstreamDegraded
        expr: 0 < redan_upstream_healthy_endpoints < redan_upstream_endpoints
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Some endpoints of {{ $labels.upstream }} are out."
      - alert: RedanUpstreamUnreachable
        expr: rate(redan_upstream_connect_failures_total[5m]) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Connections to {{ $labels.upstream }} fail."
      - alert: RedanManyBlocks
        expr: |
          sum by (job, instance, profile) (rate(redan_waf_events_total{action="block"}[5m]))
            / sum by (job, instance, profile) (rate(redan_waf_requests_total[5m])) > 0.1
          and sum by (job, instance, profile) (rate(redan_waf_requests_total[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Profile {{ $labels.profile }} blocks over 10% of its requests, from an attack or a false positive."
      - alert: RedanAuditRecordsDropped
        expr: increase(redan_audit_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops audit records, since its standard output is not read."
      - alert: RedanCertificateFailing
        expr: redan_acme_last_attempt_failed == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The certificate for {{ $labels.domain }} cannot be obtained. `redan status` says why."
      - alert: RedanCertificateExpiring
        expr: (redan_acme_certificate_expiry_timestamp_seconds > 0) - time() < 86400
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The certificate for {{ $labels.domain }} has under a day left."
