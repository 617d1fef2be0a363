# `promtool test rules alerts.test.yml`. In each case the instance `bad` fires, and `good` does not.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - series: 'up{job="redan",instance="bad"}'
        values: 0x30
      - series: 'up{job="redan",instance="good"}'
        values: 1x30
    alert_rule_test:
      - alertname: RedanDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: redan, instance: bad}
            exp_annotations:
              summary: "Prometheus cannot scrape bad."
  - interval: 1m
    input_series:
      - series: 'redan_envoy_up{job="redan",instance="bad"}'
        values: 0x30
      - series: 'redan_envoy_up{job="redan",instance="good"}'
        values: 1x30
    alert_rule_test:
      - alertname: RedanEnvoyDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: redan, instance: bad}
            exp_annotations:
              summary: "The Envoy of bad takes no requests."
  - interval: 1m
    input_series:
      - series: 'redan_envoy_restarts_total{job="redan",instance="bad"}'
        values: 0x14 1x15
      - series: 'redan_envoy_restarts_total{job="redan",instance="good"}'
        values: 1x30
    alert_rule_test:
      - alertname: RedanEnvoyRestarting
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: redan, instance: bad}
            exp_annotations:
              summary: "The Envoy of bad ended and was restarted. The log has the cause."
  - interval: 1m
    input_series:
      - series: 'redan_config_last_reload_successful{job="redan",instance="bad"}'
        values: 0x30
      - series: 'redan_config_last_reload_successful{job="redan",instance="good"}'
        values: 1x30
    alert_rule_test:
      - alertname: RedanEditNotApplied
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: redan, instance: bad}
            exp_annotations:
              summary: "bad serves an older configuration. `redan status` says why."
  - interval: 1m
    input_series:
      - series: 'redan_xds_rejecting_nodes{job="redan",instance="bad"}'
        values: 1x30
      - series: 'redan_xds_refused_nodes{job="redan",instance="bad"}'
        values: 0x30
      - series: 'redan_xds_rejecting_nodes{job="redan",instance="good"}'
        values: 0x30
      - series: 'redan_xds_refused_nodes{job="redan",instance="good"}'
        values: 0x30
    alert_rule_test:
      - alertname: RedanNodesOutOfStep
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: redan, instance: bad}
            exp_annotations:
              summary: "Envoys of bad reject their configuration or get none. `redan status` names them."
  - interval: 1m
    input_series:
      - series: 'redan_http_requests_total{job="redan",instance="bad",route="/api",class="5xx"}'
        values: 0+10x30
      - series: 'redan_http_requests_total{job="redan",instance="bad",route="/api",class="2xx"}'
        values: 0+90x30
      - series: 'redan_http_requests_total{job="redan",instance="good",route="/api",class="5xx"}'
        values: 0+1x30
      - series: 'redan_http_requests_total{job="redan",instance="good",route="/api",class="2xx"}'
        values: 0+99x30
    alert_rule_test:
      - alertname: RedanManyErrors
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: redan, instance: bad, route: /api}
            exp_annotations:
              summary: "Over 5% of the requests to /api get a 5xx."
  - interval: 1m
    input_series:
      - series: 'redan_http_latency_seconds_bucket{job="redan",instance="bad",le="2"}'
        values: 0+90x30
      - series: 'redan_http_latency_seconds_bucket{job="redan",instance="bad",le="5"}'
        values: 0+100x30
      - series: 'redan_http_latency_seconds_bucket{job="redan",instance="bad",le="+Inf"}'
        values: 0+100x30
      - series: 'redan_http_latency_seconds_bucket{job="redan",instance="good",le="2"}'
        values: 0+100x30
      - series: 'redan_http_latency_seconds_bucket{job="redan",instance="good",le="5"}'
        values: 0+100x30
      - series: 'redan_http_latency_seconds_bucket{job="redan",instance="good",le="+Inf"}'
        values: 0+100x30
    alert_rule_test:
      - alertname: RedanSlowResponses
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: redan, instance: bad}
            exp_annotations:
              summary: "1% of the responses of bad take over 2 s to start."
  - interval: 1m
    input_series:
      - series: 'redan_upstream_healthy_endpoints{job="redan",instance="bad",upstream="app"}'
        values: 0x30
      - series: 'redan_upstream_healthy_endpoints{job="redan",instance="good",upstream="app"}'
        values: 1x30
    alert_rule_test:
      - alertname: RedanUpstreamDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: redan, instance: bad, upstream: app}
            exp_annotations:
              summary: "app has no healthy endpoint."
  - interval: 1m
    input_series:
      - series: 'redan_upstream_healthy_endpoints{job="redan",instance="bad",upstream="app"}'
        values: 1x30
      - series: 'redan_upstream_endpoints{job="redan",instance="bad",upstream="app"}'
        values: 2x30
      - series: 'redan_upstream_healthy_endpoints{job="redan",instance="good",upstream="app"}'
        values: 2x30
      - series: 'redan_upstream_endpoints{job="redan",instance="good",upstream="app"}'
        values: 2x30
    alert_rule_test:
      - alertname: RedanUpstreamDegraded
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: redan, instance: bad, upstream: app}
            exp_annotations:
              summary: "Some endpoints of app are out."
  - interval: 1m
    input_series:
      - series: 'redan_upstream_connect_failures_total{job="redan",instance="bad",upstream="app"}'
        values: 0+60x30
      - series: 'redan_upstream_connect_failures_total{job="redan",instance="good",upstream="app"}'
        values: 0+1x30
    alert_rule_test:
      - alertname: RedanUpstreamUnreachable
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: redan, instance: bad, upstream: app}
            exp_annotations:
              summary: "Connections to app fail."
  - interval: 1m
    input_series:
      - series: 'redan_waf_events_total{job="redan",instance="bad",profile="api",action="block"}'
        values: 0+120x30
      - series: 'redan_waf_events_total{job="redan",instance="bad",profile="api",action="shadow"}'
        values: 0x30
      - series: 'redan_waf_requests_total{job="redan",instance="bad",profile="api"}'
        values: 0+600x30
      - series: 'redan_waf_events_total{job="redan",instance="good",profile="api",action="block"}'
        values: 0+6x30
      - series: 'redan_waf_events_total{job="redan",instance="good",profile="api",action="shadow"}'
        values: 0+300x30
      - series: 'redan_waf_requests_total{job="redan",instance="good",profile="api"}'
        values: 0+600x30
    alert_rule_test:
      - alertname: RedanManyBlocks
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: redan, instance: bad, profile: api}
            exp_annotations:
              summary: "Profile api blocks over 10% of its requests, from an attack or a false positive."
  - interval: 1m
    input_series:
      - series: 'redan_audit_dropped_total{job="redan",instance="bad"}'
        values: 0+5x30
      - series: 'redan_audit_dropped_total{job="redan",instance="good"}'
        values: 5x30
    alert_rule_test:
      - alertname: RedanAuditRecordsDropped
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: redan, instance: bad}
            exp_annotations:
              summary: "bad drops audit records, since its standard output is not read."
  - interval: 1m
    input_series:
      - series: 'redan_acme_last_attempt_failed{job="redan",instance="bad",domain="example.com"}'
        values: 1x90
      - series: 'redan_acme_last_attempt_failed{job="redan",instance="good",domain="example.com"}'
        values: 1x30 0x60
    alert_rule_test:
      - alertname: RedanCertificateFailing
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, job: redan, instance: bad, domain: example.com}
            exp_annotations:
              summary: "The certificate for example.com cannot be obtained. `redan status` says why."
  - interval: 1m
    input_series:
      - series: 'redan_acme_certificate_expiry_timestamp_seconds{job="redan",instance="bad",domain="example.com"}'
        values: 43200x30
      - series: 'redan_acme_certificate_expiry_timestamp_seconds{job="redan",instance="good",domain="example.com"}'
        values: 864000x30
    alert_rule_test:
      - alertname: RedanCertificateExpiring
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: redan, instance: bad, domain: example.com}
            exp_annotations:
              summary: "The certificate for example.com has under a day left."
  - interval: 1m
    input_series:
      - series: 'redan_store_up{job="redan",instance="bad"}'
        values: 0x10
      - series: 'redan_store_up{job="redan",instance="good"}'
        values: 1x10
    alert_rule_test:
      - alertname: RedanStoreDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: redan, instance: bad}
            exp_annotations:
              summary: "bad cannot use its store, so bans and global limits fail."
  - interval: 1m
    input_series:
      - series: 'redan_rollout_rolled_back{job="redan",instance="bad"}'
        values: 1x10
      - series: 'redan_rollout_rolled_back{job="redan",instance="good"}'
        values: 0x10
    alert_rule_test:
      - alertname: RedanPolicyRolledBack
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, job: redan, instance: bad}
            exp_annotations:
              summary: "The WAF policy in the file of bad was rolled back. `redan rollout` says why."
