apiVersion: v2
name: app
description: An application whose chart has a Service only while its Canary is off, unless told otherwise
version: 1.0.0
