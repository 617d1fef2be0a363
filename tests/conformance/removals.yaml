meta:
  description: The headers that misses.txt says Envoy removes
tests:
  - stages:
      - input: {headers: {Host: a, Referer: "https://a.test/?b", X: c}}
        output: {log: {expect_ids: [2]}}
      - input: {headers: {Host: a, Referer: "https://a.test/#b"}}
        output: &removed {log: {no_expect_ids: [2]}}
      - {input: {headers: {Host: a, Referer: no url}}, output: *removed}
      - {input: {headers: {Host: a, Connection: "keep-alive, close"}}, output: *removed}
      - {input: {headers: {Host: a, Keep-Alive: "5", Proxy-Connection: close}}, output: *removed}
