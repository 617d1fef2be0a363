{{- $user := printf "system:serviceaccount:%s:redan-controller" .Release.Namespace }}
# RBAC cannot narrow a right to some fields, or to objects with a label.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: redan-controller-objects
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], resources: [configmaps, secrets], operations: [CREATE, UPDATE, DELETE]}
      - {apiGroups: [networking.istio.io], apiVersions: ["*"], resources: [envoyfilters], operations: [CREATE, UPDATE, DELETE]}
      - {apiGroups: [gateway.envoyproxy.io], apiVersions: ["*"], resources: [envoypatchpolicies], operations: [CREATE, UPDATE, DELETE]}
      - {apiGroups: [admissionregistration.k8s.io], apiVersions: ["*"], resources: [validatingwebhookconfigurations], operations: [CREATE, UPDATE]}
  matchConditions:
    - {name: controller, expression: 'request.userInfo.username == "{{ $user }}"'}
  validations:
    - message: the controller may write only its own objects
      expression: >-
        [dyn(object), dyn(oldObject)].all(o, o == null || o.metadata.name.startsWith("redan-")
        && o.metadata.?labels[?"app.kubernetes.io/managed-by"].orValue("") == "redan-controller")
    - message: the controller may make only opaque Secrets
      expression: request.kind.kind != "Secret" || object == null || dyn(object).type == "Opaque"
    - message: the controller's webhook may see only the Gateway API's objects
      expression: >-
        request.kind.kind != "ValidatingWebhookConfiguration" || dyn(object).?webhooks.orValue([]).all(w,
        w.?rules.orValue([]).all(r, r.apiGroups == ["gateway.networking.k8s.io"]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: redan-controller-workloads
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, daemonsets], operations: [UPDATE]}
  matchConditions:
    - {name: controller, expression: 'request.userInfo.username == "{{ $user }}"'}
  variables:
    - {name: new, expression: dyn(object).spec.template.spec}
    - {name: old, expression: dyn(oldObject).spec.template.spec}
    # Each pair of tables, with the keys in which they may differ.
    - name: pairs
      expression: >-
        [[dyn(object).spec, dyn(oldObject).spec, dyn(["template"])],
        [variables.new, variables.old, dyn(["volumes", "containers", "imagePullSecrets"])],
        [dyn(object).spec.template.metadata.?labels.orValue({}), dyn(oldObject).spec.template.metadata.?labels.orValue({}),
        dyn(["redan.dev/proxies"])],
        [dyn(object).spec.template.metadata.?annotations.orValue({}), dyn(oldObject).spec.template.metadata.?annotations.orValue({}),
        dyn(["redan.dev/certificate", "sidecar.istio.io/bootstrapOverride", "sidecar.istio.io/userVolumeMount"])]]
        + variables.new.containers.map(c, [c, variables.old.containers.filter(o, o.name == c.name)[0],
        dyn(c.name in ["envoy", "istio-proxy"] ? ["env", "volumeMounts"] : [])])
  validations:
    - message: the controller may only add its files to a proxy
      expression: >-
        variables.new.containers.size() == variables.old.containers.size()
        && variables.pairs.all(p, p[0].all(k, k in p[2] || k in p[1] && p[0][k] == p[1][k]) && p[1].all(k, k in p[2] || k in p[0]))
        && variables.new.containers.all(c, c.?env.orValue([]).all(e, e.name == "ISTIO_BOOTSTRAP_OVERRIDE" && has(e.value)
        || variables.old.containers.exists(o, o.name == c.name && e in o.?env.orValue([]))))
        && variables.new.?volumes.orValue([]).all(v, v in variables.old.?volumes.orValue([]) || has(v.image)
        || has(v.configMap) && v.configMap.name.startsWith("redan-") || has(v.secret) && v.secret.secretName == "redan-proxies")
{{- range list "objects" "workloads" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: redan-controller-{{ . }}
spec:
  policyName: redan-controller-{{ . }}
  validationActions: [Deny]
{{- end }}
