apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "redan.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace }}
---
# admission.yaml narrows what it may write to workloads, ConfigMaps and its webhook.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "redan.metadata" . | nindent 2 }}
rules:
  - {apiGroups: [redan.dev], resources: [wafpolicies, cachepolicies], verbs: [list, watch]}
  - {apiGroups: [redan.dev], resources: [wafpolicies/status, cachepolicies/status], verbs: [patch]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [gateways, listenersets, httproutes, grpcroutes], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [pods, services], verbs: [list, watch]}
  {{- if .Values.image.pullSecret }}
  # A pod that gets this pull secret must keep those of its ServiceAccount.
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [get]}
  {{- end }}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [redan-proxies], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [networking.istio.io], resources: [envoyfilters], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [gateway.envoyproxy.io], resources: [envoypatchpolicies], verbs: [list, watch, create, patch, delete]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [redan-controller]
    verbs: [list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "redan.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: redan-controller}
subjects: [{kind: ServiceAccount, name: redan-controller, namespace: {{ .Release.Namespace }}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "redan.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [redan-controller], verbs: [get, patch]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [redan-ca], verbs: [get, create, patch, delete]}
  # For the leader's label.
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "redan.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: redan-controller}
subjects: [{kind: ServiceAccount, name: redan-controller, namespace: {{ .Release.Namespace }}}]
---
# Whoever may edit a namespace's workloads may edit its policies.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: redan-policies-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [redan.dev]
    resources: [wafpolicies, cachepolicies]
    verbs: [get, list, watch, create, update, patch, delete]
