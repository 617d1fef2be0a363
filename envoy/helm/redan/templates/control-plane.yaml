{{- $workload := dict "root" . "component" "control-plane" "values" .Values.controlPlane -}}
{{- /* `helm upgrade --reuse-values` from an earlier chart has no `state`. */ -}}
{{- $claim := (.Values.state).existingClaim -}}
{{- if and $claim (gt (int .Values.controlPlane.replicas) 1) }}
{{- fail "replicas cannot share a state folder; set controlPlane.replicas to 1" }}
{{- end }}
{{- $keepsState := or $claim .Values.existingConfigMap (regexMatch `(?im)^\s*\[\s*store\s*\]` .Values.config) }}
{{- if and (not $keepsState) (regexMatch `(?im)^\s*\[\s*(acme|rollout)\s*\]` .Values.config) }}
{{- fail "[acme] and [rollout] must keep their state; set state.existingClaim, or add [store]" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "redan.workload.metadata" $workload | nindent 2 }}
spec:
  replicas: {{ .Values.controlPlane.replicas }}
  strategy:
    {{- if $claim }}
    # The new pod may land on a node that cannot mount the volume until the old one has gone.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
    {{- else }}
    rollingUpdate: {maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- include "redan.workload.selector" $workload | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "redan.workload.selector" $workload | nindent 8 }}
      {{- with .Values.controlPlane.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- include "redan.workload.pod" $workload | nindent 6 }}
      containers:
        - name: redan
          {{- include "redan.workload.container" $workload | nindent 10 }}
          command: [redan, serve, --config, /etc/redan/config/redan.toml]
          # So that `kubectl exec` finds redan.toml.
          workingDir: /etc/redan/config
          {{- if $claim }}
          env:
            - {name: STATE_DIRECTORY, value: /var/lib/redan}
          {{- end }}
          ports:
            - {name: xds, containerPort: 18000}
            - {name: admin, containerPort: 9900}
          # The admin port opens once the rules are compiled.
          startupProbe:
            httpGet: {path: /healthz, port: admin, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: admin, scheme: HTTPS}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: admin, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - {name: config, mountPath: /etc/redan/config, readOnly: true}
            - {name: xds, mountPath: /etc/redan/xds, readOnly: true}
            - {name: admin, mountPath: /etc/redan/admin, readOnly: true}
            {{- if $claim }}
            - {name: state, mountPath: /var/lib/redan}
            {{- end }}
            {{- range $index, $name := .Values.mounts.configMaps }}
            - {name: config-map-{{ $index }}, mountPath: /etc/redan/mounts/{{ $name }}, readOnly: true}
            {{- end }}
            {{- range $index, $name := .Values.mounts.secrets }}
            - {name: secret-{{ $index }}, mountPath: /etc/redan/mounts/{{ $name }}, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ .Values.existingConfigMap | default .Release.Name | quote }}}
        - name: xds
          secret: {secretName: {{ quote .Values.xds.tlsSecret }}, defaultMode: 0440}
        - name: admin
          secret: {secretName: {{ quote .Values.admin.tokenSecret }}, defaultMode: 0440}
        {{- if $claim }}
        - name: state
          persistentVolumeClaim: {claimName: {{ quote $claim }}}
        {{- end }}
        {{- range $index, $name := .Values.mounts.configMaps }}
        - name: config-map-{{ $index }}
          configMap: {name: {{ quote $name }}}
        {{- end }}
        {{- range $index, $name := .Values.mounts.secrets }}
        - name: secret-{{ $index }}
          secret: {secretName: {{ quote $name }}, defaultMode: 0440}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "redan.workload.metadata" $workload | nindent 2 }}
spec:
  selector:
    {{- include "redan.workload.selector" $workload | nindent 4 }}
  # The admin port is left out: status and metrics belong to one replica each.
  ports:
    # Redan checks the client's certificate itself, so a mesh must pass the bytes through.
    - {name: tcp-xds, port: 18000, targetPort: xds}
---
{{ include "redan.workload.budget" $workload }}
