# Gold and free callers share a vendor that takes 100 calls a second.
#
# One free tenant alone offers three times that. Gold has an objective, not a
# price, and nobody is served who has stopped waiting.
for: 60s

servers:
  vendor: {workers: 8, rate: 100}

flows:
  - name: api
    every: 3ms
    cost: {kind: deadline, at: 500ms}
    patience: 500ms
    drop_expired: true
    unordered: true
    classes:
      - {name: gold, part: 15, cost: {kind: slo, fraction: 0.99, within: 80ms}}
      - name: free
        part: 320
        tenants:
          - {name: greedy, part: 300}
          - {name: others, part: 20, count: 1000}
    stages:
      - {server: vendor, service: 10ms, distribution: erlang, fails: 0.02, retries: 2, backoff: 10ms, max_backoff: 40ms}
