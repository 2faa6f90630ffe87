canary: true
# service is rendered while the Canary is off. With always, it is rendered beside the Canary too.
service: true
always: false
portName: http
image: web:v1
replicas: null
drain: 2s
failing: false
# istio gives the Canary a traffic policy. With rule, the chart renders that itself while the Canary is off.
istio: false
rule: false
