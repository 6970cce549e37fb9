# Three tiers of customer do the same work, and value their time differently.
#
# With linear costs the best rule is a fixed priority, which DQC and lookahead
# both find. The shares are used by sharing, and by "actord predict".
messages: 200000

flows:
  - name: gold
    every: 20ms
    share: 6
    cost: {kind: linear, slope: 20, unit: 1ms}   # 20 for each millisecond
    stages: &work
      - {server: cpu, service: 3ms}

  - name: silver
    every: 12ms
    share: 3
    cost: {kind: linear, slope: 4, unit: 1ms}
    stages: *work

  - name: free
    every: 6ms
    share: 1
    cost: {kind: linear, slope: 0.5, unit: 1ms}
    stages: *work
