apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "redan.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: redan-controller}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: redan-controller
        {{- include "redan.outsideMesh" . | nindent 8 }}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      {{- include "redan.pod" . | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: redan-controller}
      containers:
        - {{- include "redan.container" . | nindent 10 }}
          args:
            - run
            - --image={{ include "redan.image" . }}
            - --server=redan-controller.{{ .Release.Namespace }}.svc:18000
            - --envoy-gateway-namespace={{ .Values.envoyGatewayNamespace }}
            - --unwire-after-secs={{ int .Values.unwireAfterSeconds }}
            - --certificate-secs={{ mul .Values.certificateDays 86400 }}
            {{- with .Values.image.pullSecret }}
            - --pull-secret={{ . }}
            {{- end }}
            {{- range .Values.trustedProxies }}
            - {{ print "--trusted-proxy=" . | quote }}
            {{- end }}
          ports:
            - {name: xds, containerPort: 18000}
            - {name: webhook, containerPort: 10250}
            - {name: metrics, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
---
apiVersion: v1
kind: Service
metadata:
  {{- include "redan.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace }}
spec:
  # The replica that holds the Lease labels itself.
  selector: {app.kubernetes.io/name: redan-controller, redan.dev/leader: "true"}
  ports:
    - {name: tls-xds, port: 18000, targetPort: xds}
    - {name: tls-webhook, port: 10250, targetPort: webhook}
    # It is on the pod's loopback, so only `kubectl port-forward` reaches it.
    - {name: admin, port: 9900}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  {{- include "redan.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace }}
