apiVersion: batch/v1
kind: Job
metadata:
  name: redan-controller-uninstall
  namespace: {{ .Release.Namespace }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    metadata:
      labels:
        app.kubernetes.io/name: redan-controller-uninstall
        {{- include "redan.outsideMesh" . | nindent 8 }}
    spec:
      {{- include "redan.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - {{- include "redan.container" . | nindent 10 }}
          args: [uninstall]
