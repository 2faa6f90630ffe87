canary: true
# service is rendered only while the Canary is off.
service: true
drain: 2s
