# A gateway in front of one Service: helm install redan envoy/helm/redan --values gateway-values.yaml
gateway:
  enabled: true

config: |
  [server]
  listen_http = "0.0.0.0:8080"

  [upstreams]
  app = "http://app.default.svc:80"

  [waf_profile.site]
  mode = "balanced"
  rules = ["site.conf"]

  [cache_profile.pages]

  [[route]]
  path = "/{*rest}"
  upstream = "app"
  waf_profile = "site"
  cache_profile = "pages"

files:
  site.conf: |
    SecRuleEngine On
    SecRule REQUEST_FILENAME "@beginsWith /internal" "id:1000,phase:1,deny,status:403"
