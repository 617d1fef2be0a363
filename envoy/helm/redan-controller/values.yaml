# Build the target `controller` of envoy/Dockerfile, and push it to your registry.
# The proxies mount this image too, so a new one replaces their pods.
image:
  repository: redan-controller
  # Empty means the chart's appVersion.
  tag: ""
  # A Secret of this name must be in this namespace, and in that of each proxy.
  pullSecret: ""

# One leads, and the others stand by.
replicas: 2
resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}
nodeSelector: {}
tolerations: []

# Where Envoy Gateway runs its proxies, if not beside each Gateway.
envoyGatewayNamespace: envoy-gateway-system
# For sidecars: the networks or SPIFFE identities of proxies, other than Istio's gateways, whose
# X-Forwarded-For names the client.
trustedProxies: []
# How long proxies stay wired after their last policy has gone. Wiring and unwiring replace their pods.
unwireAfterSeconds: 60
# How long a proxy's certificate is valid. It is renewed after two thirds of that.
certificateDays: 365

# Where the Prometheus Operator is installed: PodMonitors for the controller and for the proxies.
podMonitors:
  enabled: true
  labels: {}
