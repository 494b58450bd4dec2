# An NVMe drive over four hard disks, each a local volume of a storage class.
cluster:
  pools:
    - name: dense
      nodes: 3
      resources:
        requests: {cpu: "4", memory: 16Gi}
        limits: {memory: 16Gi}
      tiers:
        - {name: nvme, size: 800Gi, storageClassName: local-nvme}
        - {name: hdd, size: 7Ti, storageClassName: local-hdd, devices: 4}
etcd:
  storageClassName: local-nvme
