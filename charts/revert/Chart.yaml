apiVersion: v2
name: revert
description: Hands a deleted Flagger Canary's application back, without dropping a request
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
home: https://github.com/canary-revert/revert
keywords: [flagger, canary, finalizer]
