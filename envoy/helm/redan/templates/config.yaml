{{- if not .Values.existingConfigMap }}
{{- if regexMatch `(?im)^\s*\[\s*(xds|admin)\s*\]` .Values.config }}
{{- fail "the chart adds [xds] and [admin] to `config`; remove yours, or use existingConfigMap" }}
{{- end }}
{{- if .Values.gateway.enabled }}
{{- if .Values.xds.modules }}
{{- fail "the gateway has no folder of modules, so `xds.modules` must be empty" }}
{{- end }}
{{- range .Values.gateway.ports }}
{{- if not (regexMatch (printf `(?i)listen_https?\s*=\s*["'][^"']*:%d["']` (int .targetPort)) $.Values.config) }}
{{- fail (printf "gateway.ports names the targetPort %d, but [server] in `config` does not listen on it" (int .targetPort)) }}
{{- end }}
{{- end }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "redan.workload.metadata" (dict "root" . "component" "control-plane") | nindent 2 }}
data:
  {{- $config := printf "%s\n%s\n" .Values.config (include "redan.ports" .) }}
  {{- merge (dict "redan.toml" $config) .Values.files | toYaml | nindent 2 }}
{{- else if or .Values.files .Values.xds.gateways .Values.xds.modules }}
{{- fail "`files`, `xds.gateways` and `xds.modules` have no effect with existingConfigMap; move them into it" }}
{{- end }}
