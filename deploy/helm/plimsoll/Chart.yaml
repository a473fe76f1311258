apiVersion: v2
name: plimsoll
description: A Kubernetes policy control plane whose memory depends on what its policies read
type: application
home: https://github.com/plimsoll-io/plimsoll
# `make dist` replaces both.
version: 0.0.0-dev
appVersion: dev
# The webhooks' matchConditions use CEL's optional fields.
kubeVersion: ">=1.29.0-0"
