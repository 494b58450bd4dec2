apiVersion: kaiso.dev/v1alpha1
kind: KaisoCluster
metadata: {name: kaiso}
spec:
  image: kaiso:0.1.0
  etcd:
    endpoints: ["etcd-0.etcd.kaiso.svc:2379", "etcd-1.etcd.kaiso.svc:2379", "etcd-2.etcd.kaiso.svc:2379"]
  pools:
    - name: main
      nodes: 3
      resources:
        limits: {memory: 16Gi}
      tiers:
        - {name: pmem, driver: pmem, size: 120Gi, hostPaths: [/mnt/pmem0]}
        - {name: nvme, size: 1500Gi, storageClassName: local-nvme, devices: 2}
---
apiVersion: kaiso.dev/v1alpha1
kind: Keyspace
metadata: {name: orders}
spec:
  replicas: 3
  groups: {delimiter: "/", fields: 2}
---
apiVersion: kaiso.dev/v1alpha1
kind: TierPolicy
metadata: {name: archive}
spec:
  levels:
    - {level: 6, tier: nvme, compression: zstd}
---
apiVersion: kaiso.dev/v1alpha1
kind: Backup
metadata: {name: orders}
spec:
  keyspace: orders
  schedule: 30 2 * * *
  destination:
    s3: {url: "s3://backups/kaiso", secretName: s3-credentials}
