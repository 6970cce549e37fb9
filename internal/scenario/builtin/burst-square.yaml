# Boutsis and Kalogeraki's first experiment: a burst beside three square waves.
#
# Three periods of history come first, and then the five minutes of the
# experiment. Run it with --policy fifo and each --burst mode.
for: 660s
burst: {period: 120s, slot: 2s, horizon: 40s}

flows:
  - name: app-1
    every: 2s
    arrivals: regular
    phases: &pattern   # a factor is messages in a timepoint of 2s
      - {for: 80s, factor: 7}
      - {for: 40s, factor: 15}
    sheddable: true
    cost: &deadline {kind: deadline, at: 2s, penalty: 1}
    stages: &work
      - {server: cpu, service: 32ms, distribution: constant}

  - {name: app-2, every: 2s, arrivals: regular, phases: *pattern, sheddable: true, cost: *deadline, stages: *work}
  - {name: app-3, every: 2s, arrivals: regular, phases: *pattern, sheddable: true, cost: *deadline, stages: *work}

  - name: bursty
    every: 400ms
    arrivals: regular
    bursts: [{at: 440s, for: 220s, factor: 4}]
    sheddable: true
    cost: *deadline
    stages: *work
