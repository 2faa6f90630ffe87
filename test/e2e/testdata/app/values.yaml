canary: true
alwaysService: false
drain: 2s
