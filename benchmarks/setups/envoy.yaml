# Envoy without Redan. It has those of Redan's settings that cost or save CPU on each request, but
# for the counters by route, so that the two differ mostly in their filters.
static_resources:
  listeners:
    - address:
        socket_address: {address: 127.0.0.1, port_value: @PROXY_PORT@}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: http
                use_remote_address: true
                skip_xff_append: true
                normalize_path: true
                merge_slashes: true
                strip_trailing_host_dot: true
                request_headers_timeout: 10s
                server_header_transformation: PASS_THROUGH
                always_set_request_id_in_response: true
                http_protocol_options: {allow_custom_methods: true}
                scheme_header_transformation: {scheme_to_overwrite: http}
                early_header_mutation_extensions:
                  - name: untrusted_headers
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.http.early_header_mutation.header_mutation.v3.HeaderMutation
                      mutations:
                        - remove_on_match:
                            key_matcher:
                              safe_regex:
                                regex: "x[-_](?:(?:envoy|redan)[-_].*|(?:original|rewrite)[-_]url)|forwarded|\
                                  x(?:_forwarded[-_]|-forwarded_)for|x[-_](?:real[-_]ip|host|\
                                  original[-_]host|url[-_]scheme|forwarded[-_](?:host|server|proto|\
                                  protocol|scheme|ssl|port|prefix|path|uri))"
                route_config:
                  ignore_port_in_host_matching: true
                  request_headers_to_add:
                    - header:
                        key: x-forwarded-for
                        value: "%DOWNSTREAM_DIRECT_REMOTE_ADDRESS_WITHOUT_PORT%"
                  response_headers_to_remove: [server, proxy-authenticate, proxy-authentication-info]
                  response_headers_to_add:
                    - {header: {key: x-content-type-options, value: nosniff}, append_action: ADD_IF_ABSENT}
                    - {header: {key: x-frame-options, value: SAMEORIGIN}, append_action: ADD_IF_ABSENT}
                    - header: {key: referrer-policy, value: strict-origin-when-cross-origin}
                      append_action: ADD_IF_ABSENT
                    - header: {key: permissions-policy, value: "camera=(self), microphone=(self), geolocation=(self)"}
                      append_action: ADD_IF_ABSENT
                  virtual_hosts:
                    - name: all
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          route: {cluster: origin, timeout: 0s}
                http_filters:
                  # @FILTERS@
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
                      suppress_envoy_headers: true
                      dynamic_stats: false
  clusters:
    - name: origin
      load_assignment:
        cluster_name: origin
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: 127.0.0.1, port_value: @ORIGIN_PORT@}
layered_runtime:
  layers:
    - name: limits
      static_layer: {re2.max_program_size.error_level: 1000000}
