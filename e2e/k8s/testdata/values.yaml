# All but the agents run on one machine, so that the scenarios choose what a drain or a loss takes.
operator:
  poll: 500ms
  nodeSelector: &system {kubernetes.io/hostname: system}
etcd: {shareMachines: true, nodeSelector: *system}
cluster:
  minReadySeconds: 1
  controller: {nodeSelector: *system, repairAfter: 1h, schemeTrial: 1s, scrubEvery: 0s}
  pools:
    - name: cloud
      nodes: 2
      nodeSelector: &storage {role: storage}
      agent: &agent {skipProfiling: true, engine: {memtableSize: 256KiB}, replication: {scrubRate: 8Mi}}
      resources: {limits: {memory: 1Gi}}
      tiers:
        - {name: cache, role: cache, size: 256Mi, storageClassName: local}
        - {name: fast, size: 1Gi}
        - {name: slow, size: SLOW_SIZE}
      # NEW_FIELD
    - name: metal
      nodes: METAL_NODES
      nodeSelector: *storage
      agent: *agent
      tiers:
        - {name: fast, size: 1Gi, hostPaths: [/mnt/fast]}
        - {name: slow, size: 1Gi, storageClassName: local}
