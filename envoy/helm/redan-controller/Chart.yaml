apiVersion: v2
name: redan-controller
description: A WAF and an HTTP cache for Istio and Envoy Gateway, attached with WafPolicy and CachePolicy
type: application
version: 0.1.0
appVersion: 0.1.0
# For image volumes, which need the feature gate ImageVolume before 1.35.
kubeVersion: ">=1.33.0-0"
