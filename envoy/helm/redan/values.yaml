# Build the image from envoy/Dockerfile, and push it to your registry.
image:
  repository: redan
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# redan.toml, without [xds] and [admin], which the chart adds. Changes apply without a restart.
config: |
  [waf_profile.default]
  mode = "balanced"
# Rule and data files by name, as text. They lie beside redan.toml.
files: {}
# In place of both: your ConfigMap with a whole redan.toml, [xds] and [admin] included.
existingConfigMap: ""
# Your ConfigMaps and Secrets by name, each mounted at /etc/redan/mounts/NAME.
mounts:
  configMaps: []
  secrets: []

xds:
  # Your Secret with tls.crt and tls.key for the Service's name, and the clients' ca.crt.
  # The admin port shows the same certificate.
  tlsSecret: redan-xds
  # Identities that may run as gateways, besides the chart's own. They get the private keys.
  gateways: []
  # A folder on the Envoys that holds the modules. Empty sends them with every update of live rules.
  modules: ""

admin:
  # Your Secret with the key `token`.
  tokenSecret: redan-admin

state:
  # Your PersistentVolumeClaim for bans, roll-outs and ACME. It allows one replica; several need [store].
  existingClaim: ""

controlPlane:
  replicas: 2
  # For the disruption budget.
  maxUnavailable: 1
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []

# Envoys that get their listeners, routes and filters from `config`.
gateway:
  enabled: false
  # Your Secret with the gateway's tls.crt and tls.key, and the control plane's ca.crt.
  tlsSecret: redan-gateway
  # The URI or DNS name in that certificate.
  identity: spiffe://redan/gateway
  replicas: 2
  maxUnavailable: 1
  # Envoy's threads. Each runs its own copy of the filters.
  workers: 2
  service:
    type: LoadBalancer
    annotations: {}
  # Each targetPort is one that [server] listens on. The first is probed.
  ports:
    - {name: http, port: 80, targetPort: 8080}
  # How long a pod that has left the Service keeps serving. Envoy then stops at once.
  shutdownDelaySeconds: 20
  # Your `cache.max_memory_mb`, so that Envoy does not take a full cache for overload.
  cacheMb: 256
  # Leave room for that, and for bodies that the WAF holds. Envoy sheds load to stay within the limit.
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 2Gi}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
