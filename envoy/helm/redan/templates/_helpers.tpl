{{/* The `redan.workload.*` templates take `root`, `component` and that component's `values`. */}}

{{- define "redan.workload.selector" -}}
app.kubernetes.io/name: {{ .root.Chart.Name }}
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .component }}
{{- end }}

{{- define "redan.workload.metadata" -}}
name: {{ .root.Release.Name }}{{ if eq .component "gateway" }}-gateway{{ end }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "redan.workload.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .root.Release.Service }}
{{- end }}

{{- define "redan.workload.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- include "redan.workload.selector" . | nindent 8 }}
{{- with .root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with .values.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with .values.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "redan.workload.container" -}}
{{- $image := .root.Values.image -}}
image: {{ printf "%s:%s" $image.repository ($image.tag | default .root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
resources: {{ toJson .values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "redan.workload.budget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "redan.workload.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ toJson .values.maxUnavailable }}
  # A pod that cannot start must not hold up the draining of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "redan.workload.selector" . | nindent 6 }}
{{- end }}

{{/* The tables of redan.toml that must agree with the pod's ports and mounts. */}}
{{- define "redan.ports" -}}
{{- $gateways := .Values.xds.gateways }}
{{- if .Values.gateway.enabled }}
{{- $gateways = append $gateways .Values.gateway.identity }}
{{- end -}}
[xds]
listen = "0.0.0.0:18000"
cert_path = "/etc/redan/xds/tls.crt"
key_path = "/etc/redan/xds/tls.key"
client_ca_path = "/etc/redan/xds/ca.crt"
gateways = {{ toJson $gateways }}
{{- with .Values.xds.modules }}
modules = {{ toJson . }}
{{- end }}

[admin]
listen = "0.0.0.0:9900"
cert_path = "/etc/redan/xds/tls.crt"
key_path = "/etc/redan/xds/tls.key"
token_path = "/etc/redan/admin/token"
{{- end }}

{{- define "redan.host" -}}
{{ .Release.Name }}.{{ .Release.Namespace }}.svc
{{- end }}
