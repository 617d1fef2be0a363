# Your own listeners and routes, with a WAF whose rules follow live-rules.toml.
#
#   redan export modules /etc/redan/modules
#   redan serve --config live-rules.toml &
#   envoy --config-path live-rules.yaml --log-level warn
#
# A control plane on another machine needs mutual TLS; `redan export envoy` prints that wiring.
node: {id: edge-1, cluster: edge}
static_resources:
  listeners:
    - address:
        socket_address: {address: 127.0.0.1, port_value: 8080}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: app
                use_remote_address: true
                route_config:
                  virtual_hosts:
                    - name: app
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          route: {cluster: app}
                http_filters:
                  # The filter's name is that of the resource to fetch.
                  - name: redan.waf
                    config_discovery:
                      type_urls: [type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm]
                      config_source:
                        initial_fetch_timeout: 3s
                        api_config_source:
                          api_type: GRPC
                          grpc_services:
                            - envoy_grpc:
                                cluster_name: redan
                                retry_policy:
                                  retry_back_off: {base_interval: 0.1s, max_interval: 1s}
                      # Until the control plane answers, the built-in signatures apply.
                      default_config:
                        "@type": type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm
                        config:
                          failure_policy: FAIL_RELOAD
                          vm_config:
                            vm_id: redan.waf.default
                            runtime: envoy.wasm.runtime.v8
                            code:
                              local: {filename: /etc/redan/modules/redan-waf.wasm}
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
    - name: app
      load_assignment:
        cluster_name: app
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: 127.0.0.1, port_value: 3000}
    # Envoy takes a configuration source's cluster from the bootstrap only.
    - name: redan
      load_assignment:
        cluster_name: redan
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: 127.0.0.1, port_value: 18000}
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options:
              connection_keepalive: {interval: 30s, timeout: 5s}
