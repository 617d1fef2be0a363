apiVersion: v2
name: redan
description: The control plane of a WAF and an HTTP cache for Envoy, and an optional gateway
type: application
version: 0.1.0
appVersion: 0.1.0
# For the `sleep` action of the gateway's preStop hook.
kubeVersion: ">=1.30.0-0"
