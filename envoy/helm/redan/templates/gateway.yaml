{{- if .Values.gateway.enabled }}
{{- $gateway := .Values.gateway }}
{{- $workload := dict "root" . "component" "gateway" "values" $gateway -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "redan.workload.metadata" $workload | nindent 2 }}
spec:
  replicas: {{ $gateway.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "redan.workload.selector" $workload | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "redan.workload.selector" $workload | nindent 8 }}
      {{- with $gateway.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- include "redan.workload.pod" $workload | nindent 6 }}
      terminationGracePeriodSeconds: {{ add $gateway.shutdownDelaySeconds 10 }}
      initContainers:
        - name: bootstrap
          {{- include "redan.workload.container" $workload | nindent 10 }}
          command: [sh, -c, 'redan bootstrap "$@" >/etc/redan/bootstrap/envoy.json', sh]
          args:
            - --node-id=$(POD_NAME)
            - --xds={{ include "redan.host" . }}:18000
            - --xds-cert=/etc/redan/client/tls.crt
            - --xds-key=/etc/redan/client/tls.key
            - --xds-ca=/etc/redan/client/ca.crt
            - --xds-sds-dir=/etc/redan/bootstrap
            - --memory-mb=$(MEMORY_MB)
            - --workers={{ $gateway.workers }}
            - --cache-mb={{ $gateway.cacheMb | int }}
          env:
            - name: MEMORY_MB
              valueFrom:
                resourceFieldRef: {containerName: envoy, resource: limits.memory, divisor: 1Mi}
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          volumeMounts:
            - {name: bootstrap, mountPath: /etc/redan/bootstrap}
            - {name: client, mountPath: /etc/redan/client, readOnly: true}
      containers:
        - name: envoy
          {{- include "redan.workload.container" $workload | nindent 10 }}
          command: [envoy, --config-path, /etc/redan/bootstrap/envoy.json, --disable-hot-restart]
          # A failed login would log the provider's tokens as a warning.
          args: [--log-level, warn, --component-log-level, "oauth2:error", --concurrency, {{ quote $gateway.workers }}]
          ports:
            {{- range $gateway.ports }}
            - {name: {{ quote .name }}, containerPort: {{ .targetPort }}}
            {{- end }}
          # Envoy listens once it has its routes and filters. It waits for them as long as the control
          # plane is down, and a restart would not help, so there is no liveness probe.
          readinessProbe:
            tcpSocket: {port: {{ (first $gateway.ports).targetPort }}}
            periodSeconds: 5
          lifecycle:
            preStop:
              sleep: {seconds: {{ $gateway.shutdownDelaySeconds }}}
          volumeMounts:
            - {name: bootstrap, mountPath: /etc/redan/bootstrap, readOnly: true}
            - {name: client, mountPath: /etc/redan/client, readOnly: true}
      volumes:
        - name: bootstrap
          emptyDir: {}
        - name: client
          secret: {secretName: {{ quote $gateway.tlsSecret }}, defaultMode: 0440}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "redan.workload.metadata" $workload | nindent 2 }}
  {{- with $gateway.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ $gateway.service.type }}
  {{- if ne $gateway.service.type "ClusterIP" }}
  # Keeps the client's address, for audit records and rules.
  externalTrafficPolicy: Local
  {{- end }}
  selector:
    {{- include "redan.workload.selector" $workload | nindent 4 }}
  ports: {{ toJson $gateway.ports }}
---
{{ include "redan.workload.budget" $workload }}
{{- end }}
