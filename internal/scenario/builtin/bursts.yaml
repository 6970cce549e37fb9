# Two bursts of clicks: one ends in a lull and passes, and one must be limited.
#
# Run it with --policy fifo and each --burst mode. It is short enough to run
# live: the first 12 seconds are history.
for: 24s
burst: {period: 3s, slot: 50ms, horizon: 1s}

flows:
  - name: orders
    every: 2ms
    arrivals: regular
    phases: [{for: 2s, factor: 1}, {for: 1s, factor: 2}]
    cost: {kind: deadline, at: 200ms, penalty: 10}
    stages: &work
      - {server: a, service: 600us, distribution: constant}

  - name: clicks
    every: 5ms
    arrivals: regular
    bursts:
      - {at: 14.7s, for: 1s, factor: 5}
      - {at: 17s, for: 4s, factor: 12}
    sheddable: true
    cost: {kind: deadline, at: 200ms, penalty: 1}
    stages: *work
