# Alerts with a deadline share one server with a dashboard and bulk work.
#
# The archive arrives in large batches. FIFO leaves alerts waiting behind them,
# and DQC does no better, since a deadline has no slope until it has passed.
messages: 200000

flows:
  - name: alerts
    every: 10ms                 # the mean time between arrivals
    cost: {kind: deadline, at: 40ms, penalty: 50}
    stages:
      - {server: cpu, service: 1ms}

  - name: dashboard
    every: 12ms
    share: 2                    # its weight under sharing; the default is 1
    # Nobody notices 100 ms, and everybody has given up by 400 ms.
    cost: {kind: sigmoid, height: 5, midpoint: 250ms, width: 40ms}
    stages:
      - {server: cpu, service: 2ms}

  - name: archive
    every: 7ms
    share: 5
    batch: 25                   # 25 at once, every 175 ms on average
    cost: {kind: linear, slope: 1}   # 1 for each second of delay
    stages:
      - {server: cpu, service: 4ms}
