# A question for `kaiso plan`. Prices are in any one currency, for any one period.
data:
  size: 20TB            # Keys and values, before replication.
  recordSize: 1KiB
  replicas: 3
workload:
  readPercent: 95
  keys: hotspot         # Or uniform, or zipfian with a skew.
  hotKeysPercent: 15
  hotCallsPercent: 90
target:
  opsPerSecond: 1200000 # Of the whole cluster.
node:
  cores: 16
  callers: 64           # Calls under way on each node.
  blockCache: 8GiB
  price: 3000           # Without memory and devices.
  memoryPricePerGiB: 4
tiers:                  # Of each node, fastest first.
  - {name: fast, preset: nvme, capacity: 4TB, pricePerTB: 150}
  - {name: slow, preset: sata, capacity: 8TB, devices: 2, pricePerTB: 70}
