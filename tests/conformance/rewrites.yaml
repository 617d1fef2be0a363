meta:
  description: What a filter is shown of the requests that misses.txt says Envoy rewrites
tests:
  - stages:
      - input: {uri: "http://localhost", headers: &host {Host: a}}
        output: {log_contains: "GET / HTTP/1.1, host localhost,"}
      - input: {version: HTTP/1.0}
        output: {log_contains: "GET / HTTP/1.0, host localhost,"}
      - input: {version: "", headers: *host}
        output: &old {log_contains: "GET / HTTP/1.0,"}
      - {input: {version: HTTP/4.0, headers: *host}, output: *old}
      - {input: {version: HTTP/0.9, headers: *host}, output: *old}
      - {input: {version: HTTP/0.8, headers: *host}, output: *old}
      - input: {headers: {Host: a, X: "b\rc"}}
        output: {log_contains: "x bc"}
