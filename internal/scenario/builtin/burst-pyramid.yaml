# Boutsis and Kalogeraki's second experiment: a burst beside three pyramids.
#
# Three periods of history come first, and then the five minutes of the
# experiment. Run it with --policy fifo and each --burst mode.
for: 684s
burst: {period: 128s, slot: 2s, horizon: 40s}

flows:
  - name: app-1
    every: 2s
    arrivals: regular
    phases: &pattern   # a factor is messages in a timepoint of 2s
      - {for: 16s, factor: 3}
      - {for: 16s, factor: 6}
      - {for: 16s, factor: 9}
      - {for: 16s, factor: 12}
      - {for: 16s, factor: 15}
      - {for: 16s, factor: 12}
      - {for: 16s, factor: 9}
      - {for: 16s, factor: 6}
    sheddable: true
    cost: &deadline {kind: deadline, at: 2s, penalty: 1}
    stages: &work
      - {server: cpu, service: 32ms, distribution: constant}

  - {name: app-2, every: 2s, arrivals: regular, phases: *pattern, sheddable: true, cost: *deadline, stages: *work}
  - {name: app-3, every: 2s, arrivals: regular, phases: *pattern, sheddable: true, cost: *deadline, stages: *work}

  - name: bursty
    every: 400ms
    arrivals: regular
    bursts: [{at: 448s, for: 236s, factor: 4}]
    sheddable: true
    cost: *deadline
    stages: *work
