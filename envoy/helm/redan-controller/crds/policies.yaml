apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    gateway.networking.k8s.io/policy: Inherited
  name: wafpolicies.redan.dev
spec:
  group: redan.dev
  names:
    categories:
    - redan
    kind: WafPolicy
    plural: wafpolicies
    singular: wafpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.conditions[?(@.type=="Enforced")].status
      name: Enforced
      type: string
    - jsonPath: .status.proxies
      name: Proxies
      type: string
    - jsonPath: .status.conditions[?(@.type=="Enforced")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Enforced")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Puts Redan's WAF in front of a Gateway, a route or a workload.
        properties:
          spec:
            properties:
              blockStatus:
                description: "The status of a block. Default: 400."
                maximum: 65535
                minimum: 0
                type: integer
              challengeBits:
                description: "The difficulty of a challenge, from 8 to 26. Each bit doubles the browser's work. Default: 18."
                minimum: 0
                type: integer
              challengeSecs:
                description: "How long a solved challenge counts, from 60 to 86,400. Default: 3600."
                minimum: 0
                type: integer
              configMapRefs:
                description: >-
                  ConfigMaps in the policy's namespace, whose keys are rule and data files.
                  Without `rules`, those that end in `.conf` are loaded.
                items:
                  properties:
                    name:
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 16
                type: array
              contentTypes:
                description: "Allowed media types, with `*` as a wildcard. `\"default\"` stands for forms, JSON, XML, YAML, GraphQL, gRPC, text, images, audio, video, fonts, PDF, archives, office files and `application/octet-stream`. Default: every type."
                items:
                  type: string
                type: array
              crs:
                description: "`\"4\"` loads the OWASP Core Rule Set, which `redan rules install` brings."
                x-kubernetes-preserve-unknown-fields: true
              crsPlugins:
                description: "The CRS's own exclusions for an application: `\"wordpress\"` or `\"nextcloud\"`."
                x-kubernetes-preserve-unknown-fields: true
              customRules:
                description: Each blocks, challenges, logs or lets off the requests that meet its conditions.
                items:
                  description: What to do with the requests that meet `when`, and do not meet `unless`.
                  properties:
                    action:
                      description: "`\"challenge\"` asks a browser for a proof of work, `\"log\"` writes an audit record, and `\"skip\"` switches `rules` off for the request."
                      enum:
                      - block
                      - challenge
                      - log
                      - skip
                      type: string
                    name:
                      description: Its id in audit records and metrics.
                      type: string
                    rules:
                      description: "What to skip: as the `rule` of an exclusion, or the names of other custom rules."
                      x-kubernetes-preserve-unknown-fields: true
                    status:
                      description: "The status of its block. Default: `blockStatus`."
                      minimum: 0
                      type: integer
                    unless:
                      description: "The requests that it leaves alone. Default: none."
                      properties:
                        anomalyAbove:
                          description: >-
                            The score of the profile's `model`, from 0 to 99. It is only for the `when` of
                            a custom rule that does not skip.
                          minimum: 0
                          type: integer
                        client:
                          description: The client's addresses and networks.
                          x-kubernetes-preserve-unknown-fields: true
                        cookie:
                          description: The same for cookies.
                          x-kubernetes-preserve-unknown-fields: true
                        header:
                          description: >-
                            The name of a header that must be there, or a table of names and values, such
                            as `{ user-agent = "*bot*" }`.
                          x-kubernetes-preserve-unknown-fields: true
                        host:
                          description: Names such as `example.com` or `*.example.com`.
                          x-kubernetes-preserve-unknown-fields: true
                        method:
                          description: Methods. `GET` includes `HEAD`.
                          x-kubernetes-preserve-unknown-fields: true
                        path:
                          description: Patterns such as `/admin/*`, `*.php` or `/users/{id}`. `*` matches slashes too.
                          x-kubernetes-preserve-unknown-fields: true
                        query:
                          description: The same for query parameters.
                          x-kubernetes-preserve-unknown-fields: true
                        tag:
                          description: Tags from `[origins]`, such as `country:DE`.
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                    when:
                      description: "The requests that it is for. Default: all."
                      properties:
                        anomalyAbove:
                          description: >-
                            The score of the profile's `model`, from 0 to 99. It is only for the `when` of
                            a custom rule that does not skip.
                          minimum: 0
                          type: integer
                        client:
                          description: The client's addresses and networks.
                          x-kubernetes-preserve-unknown-fields: true
                        cookie:
                          description: The same for cookies.
                          x-kubernetes-preserve-unknown-fields: true
                        header:
                          description: >-
                            The name of a header that must be there, or a table of names and values, such
                            as `{ user-agent = "*bot*" }`.
                          x-kubernetes-preserve-unknown-fields: true
                        host:
                          description: Names such as `example.com` or `*.example.com`.
                          x-kubernetes-preserve-unknown-fields: true
                        method:
                          description: Methods. `GET` includes `HEAD`.
                          x-kubernetes-preserve-unknown-fields: true
                        path:
                          description: Patterns such as `/admin/*`, `*.php` or `/users/{id}`. `*` matches slashes too.
                          x-kubernetes-preserve-unknown-fields: true
                        query:
                          description: The same for query parameters.
                          x-kubernetes-preserve-unknown-fields: true
                        tag:
                          description: Tags from `[origins]`, such as `country:DE`.
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                  required:
                  - name
                  - action
                  type: object
                type: array
              denyPatterns:
                description: >-
                  Literals that block a request wherever they appear, in any ASCII case and
                  behind any escapes.
                items:
                  type: string
                type: array
              detectionParanoiaLevel:
                description: "The CRS's level for logging. Default: `paranoiaLevel`."
                minimum: 0
                type: integer
              directives:
                description: SecLang text, one string or a list of lines, read after the files.
                x-kubernetes-preserve-unknown-fields: true
              enabled:
                description: "`false` switches the filter off for the targets. Default: `true`."
                type: boolean
              entropyCheck:
                description: "Blocks a body value whose Shannon entropy is above `entropyThreshold`. Keys, uploaded files and binary bodies are not checked. Default: `false`."
                type: boolean
              entropyThreshold:
                description: "In bits per byte. Base64 has 6 at most. Default: 6.5."
                type: number
              exclusions:
                description: >-
                  Each switches rules off where all of its keys match. A key that is left out
                  matches everything.
                items:
                  description: >-
                    Switches rules off where all of the given parts match. Each part is one value
                    or a list.
                  properties:
                    field:
                      description: Fields as audit records name them, such as `query:q` or `json:post.*`.
                      x-kubernetes-preserve-unknown-fields: true
                    path:
                      description: Patterns as in a route, but case matters.
                      x-kubernetes-preserve-unknown-fields: true
                    rule:
                      description: >-
                        Ids, categories or SecLang tags, or `entropy`, `deny-pattern` or
                        `nested-escapes`. `attacks` is every signature and SecLang rule.
                      x-kubernetes-preserve-unknown-fields: true
                    unless:
                      description: It does not apply to requests that may meet this.
                      properties:
                        anomalyAbove:
                          description: >-
                            The score of the profile's `model`, from 0 to 99. It is only for the `when` of
                            a custom rule that does not skip.
                          minimum: 0
                          type: integer
                        client:
                          description: The client's addresses and networks.
                          x-kubernetes-preserve-unknown-fields: true
                        cookie:
                          description: The same for cookies.
                          x-kubernetes-preserve-unknown-fields: true
                        header:
                          description: >-
                            The name of a header that must be there, or a table of names and values, such
                            as `{ user-agent = "*bot*" }`.
                          x-kubernetes-preserve-unknown-fields: true
                        host:
                          description: Names such as `example.com` or `*.example.com`.
                          x-kubernetes-preserve-unknown-fields: true
                        method:
                          description: Methods. `GET` includes `HEAD`.
                          x-kubernetes-preserve-unknown-fields: true
                        path:
                          description: Patterns such as `/admin/*`, `*.php` or `/users/{id}`. `*` matches slashes too.
                          x-kubernetes-preserve-unknown-fields: true
                        query:
                          description: The same for query parameters.
                          x-kubernetes-preserve-unknown-fields: true
                        tag:
                          description: Tags from `[origins]`, such as `country:DE`.
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                    when:
                      description: It applies only to requests that meet this, however they are read.
                      properties:
                        anomalyAbove:
                          description: >-
                            The score of the profile's `model`, from 0 to 99. It is only for the `when` of
                            a custom rule that does not skip.
                          minimum: 0
                          type: integer
                        client:
                          description: The client's addresses and networks.
                          x-kubernetes-preserve-unknown-fields: true
                        cookie:
                          description: The same for cookies.
                          x-kubernetes-preserve-unknown-fields: true
                        header:
                          description: >-
                            The name of a header that must be there, or a table of names and values, such
                            as `{ user-agent = "*bot*" }`.
                          x-kubernetes-preserve-unknown-fields: true
                        host:
                          description: Names such as `example.com` or `*.example.com`.
                          x-kubernetes-preserve-unknown-fields: true
                        method:
                          description: Methods. `GET` includes `HEAD`.
                          x-kubernetes-preserve-unknown-fields: true
                        path:
                          description: Patterns such as `/admin/*`, `*.php` or `/users/{id}`. `*` matches slashes too.
                          x-kubernetes-preserve-unknown-fields: true
                        query:
                          description: The same for query parameters.
                          x-kubernetes-preserve-unknown-fields: true
                        tag:
                          description: Tags from `[origins]`, such as `country:DE`.
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                  type: object
                type: array
              inboundAnomalyThreshold:
                description: The score at which the CRS blocks a request.
                minimum: 0
                type: integer
              inspectBodyMb:
                description: >-
                  Inspects only this much, and lets the rest pass unread, so an attacker can pad
                  past it. Without it, a body with more than 64 MiB besides its files, or 16 MiB
                  with SecLang rules, gets 413.
                type: number
              maxBodyMb:
                description: "Larger bodies get 413. For gRPC streams it applies to each message. Default: 10."
                type: number
              maxExpansionRatio:
                description: "How far a compressed body may inflate, once it is past 2 MiB. `maxBodyMb` applies to the result too. Default: 200."
                minimum: 0
                type: integer
              maxFields:
                description: "Values, objects and arrays in one body. Default: 1,000,000."
                minimum: 0
                type: integer
              maxJsonDepth:
                description: "The nesting of JSON. That of XML ends at 256. Default: 64."
                minimum: 0
                type: integer
              maxJsonStringKb:
                description: "The longest JSON string. Default: no limit."
                type: number
              mayLoosen:
                description: "In a Gateway's policy: the keys with which its routes' policies may loosen it, or `\"*\"` for all. `rules` stands for all SecLang. Default: none."
                items:
                  enum:
                  - blockStatus
                  - challengeBits
                  - challengeSecs
                  - contentTypes
                  - crs
                  - crsPlugins
                  - customRules
                  - denyPatterns
                  - detectionParanoiaLevel
                  - enabled
                  - entropyCheck
                  - entropyThreshold
                  - exclusions
                  - inboundAnomalyThreshold
                  - inspectBodyMb
                  - maxBodyMb
                  - maxExpansionRatio
                  - maxFields
                  - maxJsonDepth
                  - maxJsonStringKb
                  - mode
                  - model
                  - onMalformedBody
                  - onOverload
                  - onUnknownEncoding
                  - outboundAnomalyThreshold
                  - ownHosts
                  - paranoiaLevel
                  - presets
                  - rules
                  - shadow
                  - "*"
                  type: string
                type: array
              mode:
                description: "Which built-in signatures run. `\"balanced\"` needs the shape of an injection. `\"aggressive\"` also blocks its vocabulary, such as any SQL statement or `<img>` tag, and does not suit free text. With `\"off\"`, the limits and `denyPatterns` still apply. Default: `\"balanced\"`."
                enum:
                - "off"
                - balanced
                - aggressive
                type: string
              model:
                description: >-
                  A file from `redan learn`. Each request then gets a score from 0 to 100 for how
                  unusual it is, which blocks nothing unless a custom rule has `anomalyAbove`.
                type: string
              onMalformedBody:
                description: "For a body that does not parse. `\"allow\"` scans what can be read, logs, and passes the request. Default: `\"block\"`."
                enum:
                - block
                - allow
                type: string
              onOverload:
                description: "For a body that arrives too slowly, or while the worker buffers too many. `\"allow\"` logs and passes the request. Default: `\"block\"`."
                enum:
                - block
                - allow
                type: string
              onUnknownEncoding:
                description: "For a content coding or character set that cannot be read. `\"allow\"` logs and passes the request. Default: `\"block\"`."
                enum:
                - block
                - allow
                type: string
              outboundAnomalyThreshold:
                description: The score at which the CRS blocks a response.
                minimum: 0
                type: integer
              ownHosts:
                description: >-
                  The site's own private addresses, such as `"10.0.0.5:8080"`, which its pages
                  may link to without matching `ssrf-internal-host`. The `hosts` of its routes count
                  too.
                items:
                  type: string
                type: array
              paranoiaLevel:
                description: The CRS's level for blocking. It wins over `crs-setup.conf`.
                minimum: 0
                type: integer
              presets:
                description: "The applications behind it: `\"wordpress\"`, `\"gitea\"`, `\"nextcloud\"`, `\"grafana\"`, `\"webdav\"`, `\"s3\"` or `\"registry\"`. Each allows its methods, its uploads and the text that authors write."
                x-kubernetes-preserve-unknown-fields: true
              rollout:
                description: Tries each change on a few proxies first, and rolls it back if it does harm.
                properties:
                  maxNewBlocksPercent:
                    description: "Rolls back if the new policy blocks more than this percentage of requests, not counting those that the live one blocks too. Default: 1."
                    type: number
                  minRequests:
                    description: "How many requests a stage compares before it can end. Default: 100."
                    minimum: 0
                    type: integer
                  shadowSecs:
                    description: "How long the canaries run a new policy in shadow mode. 0 skips the stage. Default: 300."
                    minimum: 0
                    type: integer
                  sharePercent:
                    description: "The percentage of nodes that are canaries and try a new policy first. There is at least one, and never all of several. Default: 10."
                    type: number
                  shareSecs:
                    description: "How long only the canaries enforce it. 0 skips the stage. Default: 300."
                    minimum: 0
                    type: integer
                  watchSecs:
                    description: "How long automatic rollback stays active once all nodes enforce it. Default: 300."
                    minimum: 0
                    type: integer
                type: object
              rules:
                description: SecLang files, in order. `*` matches within one folder, in order of name.
                x-kubernetes-preserve-unknown-fields: true
              shadow:
                description: "Logs and counts, but never blocks. Default: `false`."
                type: boolean
              targetRefs:
                description: What the policy is for. Of two policies for one target, the older counts.
                items:
                  properties:
                    group:
                      description: "`gateway.networking.k8s.io`, or `apps` for a workload."
                      type: string
                    kind:
                      enum:
                      - Gateway
                      - HTTPRoute
                      - GRPCRoute
                      - Deployment
                      - StatefulSet
                      - DaemonSet
                      type: string
                    name:
                      description: In the policy's own namespace.
                      maxLength: 253
                      type: string
                    sectionName:
                      description: The name of one of a route's rules.
                      maxLength: 253
                      type: string
                  required:
                  - group
                  - kind
                  - name
                  type: object
                maxItems: 16
                minItems: 1
                type: array
            required:
            - targetRefs
            type: object
          status:
            properties:
              ancestors:
                description: The same conditions for each Gateway or workload.
                items:
                  properties:
                    ancestorRef:
                      properties:
                        group:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        sectionName:
                          type: string
                      type: object
                    conditions:
                      items:
                        properties:
                          lastTransitionTime:
                            type: string
                          message:
                            type: string
                          observedGeneration:
                            type: integer
                          reason:
                            type: string
                          status:
                            type: string
                          type:
                            type: string
                        type: object
                      type: array
                    controllerName:
                      type: string
                  type: object
                type: array
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  type: object
                type: array
              proxies:
                description: How many proxies run this version, of how many.
                type: string
              purged:
                description: The last purge that all proxies have applied.
                type: string
              record:
                description: The last good version, for the controller's next start.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    gateway.networking.k8s.io/policy: Inherited
  name: cachepolicies.redan.dev
spec:
  group: redan.dev
  names:
    categories:
    - redan
    kind: CachePolicy
    plural: cachepolicies
    singular: cachepolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.conditions[?(@.type=="Enforced")].status
      name: Enforced
      type: string
    - jsonPath: .status.proxies
      name: Proxies
      type: string
    - jsonPath: .status.conditions[?(@.type=="Enforced")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Enforced")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Puts Redan's HTTP cache in front of a Gateway, a route or a workload.
        properties:
          spec:
            properties:
              bypass:
                description: Requests that neither read nor fill the cache.
                properties:
                  cookies:
                    description: Those with one of these cookies.
                    items:
                      type: string
                    type: array
                  headers:
                    description: Those with one of these headers.
                    items:
                      type: string
                    type: array
                  paths:
                    description: Those for one of these paths.
                    items:
                      type: string
                    type: array
                  query:
                    description: Those with one of these query parameters.
                    items:
                      type: string
                    type: array
                type: object
              collapseTimeoutSecs:
                description: "How long one fetch keeps others waiting, up to 60. 0 turns request collapsing off. Default: 5."
                minimum: 0
                type: integer
              defaultTtlSecs:
                description: "The TTL of a 200, 203, 204, 301 or 308 for which the upstream gives none. Default: 0."
                minimum: 0
                type: integer
              enabled:
                description: "`false` switches the filter off for the targets. Default: `true`."
                type: boolean
              heuristicPercent:
                description: "Without any other TTL, use this share of the time since `Last-Modified`, up to a day. 0 switches it off. Default: 10."
                minimum: 0
                type: integer
              ignoreClientRefresh:
                description: "Ignores a client's `no-cache`, `max-age`, `min-fresh` and `Pragma`. Default: `false`."
                type: boolean
              key:
                description: >-
                  What the cache key has besides scheme, host and path. Each combination of
                  headers and cookies is a variant.
                properties:
                  cookies:
                    description: Cookies to add to the key.
                    items:
                      type: string
                    type: array
                  headers:
                    description: Request headers to add to the key.
                    items:
                      type: string
                    type: array
                  ignoreQuery:
                    description: Query parameters to leave out of the key.
                    items:
                      type: string
                    type: array
                  keepQuery:
                    description: The only query parameters in the key.
                    items:
                      type: string
                    type: array
                  sortQuery:
                    description: Sorts query parameters by name.
                    type: boolean
                type: object
              maxMemoryMb:
                description: "In a Gateway's or a workload's policy: each proxy's budget for all responses. Default: 256."
                maximum: 65536
                minimum: 1
                type: integer
              maxObjectKb:
                description: "The largest body that is stored, up to 32,768. A small `max_memory_mb`, or many workers, can lower it. Default: 8192."
                minimum: 0
                type: integer
              maxTtlSecs:
                description: "The longest TTL, whatever the upstream says. Default: no limit."
                minimum: 0
                type: integer
              maxVariants:
                description: "How many responses one URL may have, up to 128. Default: 8."
                minimum: 0
                type: integer
              mayLoosen:
                description: "In a Gateway's policy: the keys with which its routes' policies may loosen it, or `\"*\"` for all. `rules` stands for all SecLang. Default: none."
                items:
                  enum:
                  - bypass
                  - collapseTimeoutSecs
                  - defaultTtlSecs
                  - enabled
                  - heuristicPercent
                  - ignoreClientRefresh
                  - key
                  - maxObjectKb
                  - maxTtlSecs
                  - maxVariants
                  - staleIfErrorSecs
                  - staleIfUnreachableSecs
                  - staleWhileRevalidateSecs
                  - storeErrors
                  - strictAge
                  - stripCookies
                  - "*"
                  type: string
                type: array
              purge:
                description: Removes responses of this policy's targets, each time that this changes.
                properties:
                  all:
                    type: boolean
                  id:
                    description: Any text, such as a release. Change it to repeat a purge.
                    type: string
                  prefixes:
                    description: Everything that starts with one of these.
                    items:
                      type: string
                    type: array
                  tags:
                    description: The responses with one of these in `Surrogate-Key` or `Cache-Tag`.
                    items:
                      type: string
                    type: array
                  urls:
                    description: A URL stands for both schemes, and a path for every host.
                    items:
                      type: string
                    type: array
                type: object
              staleIfErrorSecs:
                description: "Used where the upstream sends no `stale-if-error`. Default: 0."
                minimum: 0
                type: integer
              staleIfUnreachableSecs:
                description: "Like `staleIfErrorSecs`, but only for an upstream that gives no answer, or whose fetch outlasts `collapseTimeoutSecs`. Default: 10."
                minimum: 0
                type: integer
              staleWhileRevalidateSecs:
                description: "Used where the upstream sends no `stale-while-revalidate`. Default: 0."
                minimum: 0
                type: integer
              storeErrors:
                description: "Stores errors other than 404 and 410 too, if they have a TTL. Default: `true`."
                type: boolean
              strictAge:
                description: "A response whose `Age` is not one whole number is stale. RFC 9111 takes the first of several, and ignores an invalid one. Default: `false`."
                type: boolean
              stripCookies:
                description: >-
                  Cookies to remove from requests, such as `["_ga*"]`. Neither the cache nor the
                  upstream sees them.
                items:
                  type: string
                type: array
              targetRefs:
                description: What the policy is for. Of two policies for one target, the older counts.
                items:
                  properties:
                    group:
                      description: "`gateway.networking.k8s.io`, or `apps` for a workload."
                      type: string
                    kind:
                      enum:
                      - Gateway
                      - HTTPRoute
                      - GRPCRoute
                      - Deployment
                      - StatefulSet
                      - DaemonSet
                      type: string
                    name:
                      description: In the policy's own namespace.
                      maxLength: 253
                      type: string
                    sectionName:
                      description: The name of one of a route's rules.
                      maxLength: 253
                      type: string
                  required:
                  - group
                  - kind
                  - name
                  type: object
                maxItems: 16
                minItems: 1
                type: array
            required:
            - targetRefs
            type: object
          status:
            properties:
              ancestors:
                description: The same conditions for each Gateway or workload.
                items:
                  properties:
                    ancestorRef:
                      properties:
                        group:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        sectionName:
                          type: string
                      type: object
                    conditions:
                      items:
                        properties:
                          lastTransitionTime:
                            type: string
                          message:
                            type: string
                          observedGeneration:
                            type: integer
                          reason:
                            type: string
                          status:
                            type: string
                          type:
                            type: string
                        type: object
                      type: array
                    controllerName:
                      type: string
                  type: object
                type: array
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  type: object
                type: array
              proxies:
                description: How many proxies run this version, of how many.
                type: string
              purged:
                description: The last purge that all proxies have applied.
                type: string
              record:
                description: The last good version, for the controller's next start.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
