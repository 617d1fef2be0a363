{{- if and .Values.podMonitors.enabled (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1/PodMonitor") }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: redan-controller
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson .Values.podMonitors.labels }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: redan-controller}
  podMetricsEndpoints:
    - port: metrics
      relabelings: [{targetLabel: job, replacement: redan}]
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: redan-proxies
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson .Values.podMonitors.labels }}
spec:
  namespaceSelector: {any: true}
  selector:
    matchExpressions: [{key: redan.dev/proxies, operator: Exists}]
  podMetricsEndpoints:
    - path: /stats/prometheus
      relabelings:
        - sourceLabels: [__meta_kubernetes_pod_container_name, __meta_kubernetes_pod_container_port_name]
          regex: envoy;metrics|istio-proxy;http-envoy-prom
          action: keep
        - {targetLabel: job, replacement: redan}
      metricRelabelings:
        - {sourceLabels: [__name__], regex: redan_.*, action: keep}
        {{- range .Files.Get "relabel.yml" | fromYamlArray }}
        - {{ dict "sourceLabels" .source_labels "regex" .regex "targetLabel" .target_label "replacement" .replacement | toJson }}
        {{- end }}
{{- end }}
