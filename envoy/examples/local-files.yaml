# The WAF and the cache in front of an application on port 3000, with no control plane.
#
#   redan export modules /etc/redan/modules
#   envoy --config-path local-files.yaml --log-level warn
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
                        - name: assets
                          match: {prefix: /assets/}
                          route: {cluster: app}
                        - name: app
                          match: {prefix: /}
                          route: {cluster: app}
                http_filters:
                  - name: redan.waf
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm
                      config:
                        failure_policy: FAIL_RELOAD
                        # With `hold_headers`, the upstream sees nothing of a blocked request.
                        allow_on_headers_stop_iteration: true
                        vm_config:
                          vm_id: redan.waf
                          runtime: envoy.wasm.runtime.v8
                          code:
                            local: {filename: /etc/redan/modules/redan-waf.wasm}
                        configuration:
                          "@type": type.googleapis.com/google.protobuf.StringValue
                          # `host_buffer_kb` must not exceed this listener's buffer, 1 MiB by default.
                          value: |
                            {
                              "hold_headers": true,
                              "host_buffer_kb": 1024,
                              "profiles": {
                                "default": {"mode": "balanced"},
                                "api": {"content_types": ["application/json"], "block_status": 403}
                              },
                              "select": [{"path": "/api/{*rest}", "profile": "api"}]
                            }
                  # Authentication and authorization go here, so that no cache hit skips them.
                  - name: redan.cache
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm
                      config:
                        failure_policy: FAIL_RELOAD
                        vm_config:
                          vm_id: redan.cache
                          runtime: envoy.wasm.runtime.v8
                          code:
                            local: {filename: /etc/redan/modules/redan-cache.wasm}
                        configuration:
                          "@type": type.googleapis.com/google.protobuf.StringValue
                          value: |
                            {
                              "max_memory_mb": 128,
                              "profiles": {"assets": {"default_ttl_secs": 3600}},
                              "select": [{"route": "assets", "profile": "assets"}]
                            }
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
