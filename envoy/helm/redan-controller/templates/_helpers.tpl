{{/* A cluster has one controller, so its objects have fixed names. */}}
{{- define "redan.metadata" -}}
name: redan-controller
labels:
  app.kubernetes.io/name: redan-controller
  app.kubernetes.io/part-of: redan
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "redan.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* No mesh takes these pods in: proxies must reach the controller before they serve. */}}
{{- define "redan.outsideMesh" -}}
sidecar.istio.io/inject: "false"
istio.io/dataplane-mode: none
{{- end }}

{{- define "redan.pod" -}}
serviceAccountName: redan-controller
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  seccompProfile: {type: RuntimeDefault}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
{{- with .Values.image.pullSecret }}
imagePullSecrets: [{name: {{ quote . }}}]
{{- end }}
{{- end }}

{{- define "redan.container" -}}
name: controller
image: {{ include "redan.image" . | quote }}
command: [redan-controller]
env:
  - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
  - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
