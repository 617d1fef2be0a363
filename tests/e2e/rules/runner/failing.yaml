tests:
  - stages:
      - input: &tea {uri: "/?q=tea", headers: &host {Host: localhost}}
        output: {status: 200}
  - stages:
      - input: &plain {headers: *host}
        output: {log: {expect_ids: [1]}}
  - stages: [{input: *tea, output: {log: {no_expect_ids: [1]}}}]
  - stages: [{input: *tea, output: {log: {match_regex: Coffee}}}]
  - stages: [{input: *tea, output: {log: {no_match_regex: Tea}}}]
  - stages: [{input: *plain, output: {response_contains: absent}}]
  - stages: [{input: *plain, output: {expect_error: true}}]
  - stages:
      - input: {uri: "/?q=tea&loud=yes", headers: *host}
        output: {isolated: true, log: {expect_ids: [1]}}
  - stages:
      - {input: *plain, output: {status: 200}}
      - {input: {follow_redirect: true}, output: {status: 200}}
  - desc: No rule matches, but only because none ran
    stages: [{input: {version: JUNK, headers: *host}, output: {log: {no_expect_ids: [1]}}}]
