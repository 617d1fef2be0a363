meta:
  author: Redan
rule_id: 1
template:
  uri: "/?q={{ .Payload }}"
  headers: [{name: Host, value: localhost}]
tests:
  - desc: The address in a test is not used
    stages:
      - input: &plain
          dest_addr: 127.0.0.1
          port: 1
          protocol: https
          headers: &host {Host: localhost}
        output: {status: 200, log: {no_match_regex: '\[id "\d+"\]'}}
  - test_title: The first schema
    stages:
      - stage:
          input: {<<: *plain, uri: "/?q=tea", stop_magic: true}
          output: {status: [403, 418], log_contains: id "1", no_log_contains: id "2"}
  - desc: A template in an unescaped form
    stages:
      - input: {<<: *plain, method: POST, data: 'q={{ "a" | repeat 3 }} b'}
        output: {isolated: true, log: {expect_ids: [3]}}
  - desc: A multipart body gets CRLF
    stages:
      - input:
          method: POST
          headers: {<<: *host, Content-Type: multipart/form-data; boundary=b}
          data: |
            --b
            Content-Disposition: form-data; name="q"

            tea
            --b--
        output: {log: {match_regex: '\[msg "Tea"\] \[data "tea in ARGS:q"\]'}}
  - desc: Encoded data, and an encoded request with chunks
    stages:
      - input: {<<: *plain, method: POST, encoded_data: cT10ZWE=}
        output: {status: 418}
      - input:
          encoded_request: |
            UE9TVCAvIEhUVFAvMS4xDQpIb3N0OiBhDQpDb250ZW50LVR5cGU6IGFwcGxpY2F0aW9uL3gtd3d3
            LWZvcm0tdXJsZW5jb2RlZA0KVHJhbnNmZXItRW5jb2Rpbmc6IGNodW5rZWQNCg0KMw0KcT10DQoy
            DQplYQ0KMA0KDQo=
        output: {status: 418}
  - desc: Repeated headers with an underscore
    stages:
      - input:
          ordered_headers:
            - {name: X_Twice, value: 1}
            - {name: Host, value: localhost}
            - {name: X_Twice, value: 2}
        output: {log: {expect_ids: [4]}}
  - desc: The origin reflects, or answers as planned
    stages:
      - input:
          method: POST
          uri: /reflect
          headers: {<<: *host, Content-Type: application/json}
          data: '{"body": "a secret"}'
        output: {status: 451, log: {expect_ids: [5]}}
      - input: {<<: *plain, response: {status: 503, body: come back (later)}}
        output: {response_contains: back (later), retry_once: true, log: {expect_ids: [9]}}
  - desc: A redirect with a cookie
    stages:
      - input:
          <<: *plain
          save_cookie: true
          response:
            status: 302
            headers: {Location: "http://localhost/?q=tea", Set-Cookie: session=7; Path=/}
        output: {response_contains: "^HTTP/1.1 30[12]"}
      - input: {<<: *plain, follow_redirect: true}
        output: {log: {expect_ids: [1, 6]}}
  - desc: The request line arrives as written
    stages:
      - input: {<<: *plain, method: BREW, uri: //a/../%62, version: HTTP/1.0}
        output: {log: {expect_ids: [7]}}
  - desc: No header is added without autocompletion
    stages:
      - input: {method: PUT, autocomplete_headers: false, data: a, headers: {<<: *host, Content-Length: 1}}
        output: {log: {expect_ids: [10]}}
  - desc: A body that ends early gets no answer
    stages:
      - input: {method: POST, data: a, headers: {<<: *host, Content-Length: 2}}
        output: {expect_error: true}
  - desc: A refusal by Envoy can be expected
    stages:
      - input: {<<: *plain, version: JUNK}
        output: {status: 400, log: {no_expect_ids: [1]}}
  - desc: Several URIs
    stages:
      - input: {<<: *plain, uris: ["/a?q=tea", "/b?q=t%65a"]}
        output: {status: 418}
  - desc: One test for each value
    templates: [{key: word, values: [tea, "%74ea"]}]
    stages:
      - input: {<<: *plain, uri: "/?q={{ .word }}"}
        output: {status: 418}
  - id: 99
    description: A payload in the file's template
    payload: tea
    output: {status: 418}
