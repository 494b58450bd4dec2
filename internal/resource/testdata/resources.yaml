apiVersion: kaiso.dev/v1alpha1
kind: Keyspace
metadata: {name: orders}
spec:
  replicas: 3
  engine: lsm
  partitioning: range
  groups: {delimiter: "/", fields: 2}
  defaultTTL: 720h
  initialSplits: [007, eu/]
  split: {size: 256MiB, callsPerSecond: 20000}
---
apiVersion: kaiso.dev/v1alpha1
kind: TierPolicy
metadata:
  name: archive
spec:
  nodeSelector:
    matchLabels: {disk: mixed}
  priority: 10
  log: {tier: fast}
  levels:
    - {level: 0, tier: fast}
    - {level: 6, tier: slow, compression: zstd}
  tiers:
    - name: fast
      cacheSize: 256MiB
      migrateBelowFreePercent: 10
      forceBelowFreePercent: 3
  migrationRate: 64Mi
