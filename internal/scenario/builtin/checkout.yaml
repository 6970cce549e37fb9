# Orders split and merge across two servers, beside reports and a daily rush.
#
# A stage on "app" must know how long the database will take, so this is where
# feedback counts: compare --feedback none with --feedback queueing.
messages: 200000

servers:
  db: {workers: 2}              # a server that is not listed has one worker

flows:
  - name: orders
    every: 16ms
    phases:                     # these multiply the rate, and repeat
      - {for: 8s, factor: 0.8}
      - {for: 2s, factor: 1.8}
    unordered: true             # a policy may pass over orders that are already lost
    cost: {kind: sigmoid, height: 100, midpoint: 120ms, width: 15ms}
    stages:
      - {name: parse, server: app, service: 2ms, distribution: constant}
      - {name: store, server: db, service: 9ms, link: 1ms, after: parse}
      # One order in ten is sent on for review.
      - {name: screen, server: app, service: 1ms, selectivity: 0.1, after: parse}
      - {name: notify, server: app, service: 1ms, after: [store, screen]}

  - name: thumbnails
    every: 15ms
    cost: {kind: linear, slope: 20}
    stages:
      - {server: app, service: 8ms, distribution: erlang}

  - name: reports
    every: 25ms
    cost: {kind: convex, scale: 30, power: 2}
    stages:
      - {server: db, service: 25ms, distribution: hyperexponential}
