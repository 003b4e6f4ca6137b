apiVersion: v2
name: flumen
description: Flumen's gateways and workers, on your Redis or a bundled one for trials
type: application
version: 0.1.0
appVersion: 0.1.0
# The gateway's preStop hook uses the sleep action.
kubeVersion: ">=1.30.0-0"
